package mockpds

import "strings"

func (s *Server) getAuthorFeed(c *call) (any, error) {
	a := s.find(c.query.Get("actor"))
	if a == nil {
		return nil, invalid("Profile not found")
	}
	filter := c.query.Get("filter")
	items, cursor := page(c, s.search(func(r *record) bool { return r.author == a && s.inFeed(r, filter) }), descending, byOrder)
	return pageOutput("feed", each(items, func(r *record) object { return s.feedItem(c, r) }), cursor), nil
}

func (s *Server) inFeed(r *record, filter string) bool {
	repost := r.collection == repostNSID && s.indexedPost(string(r.Subject)) != nil
	post := r.collection == postNSID
	switch filter {
	case "posts_no_replies":
		return repost || post && r.Reply == nil
	case "posts_and_author_threads":
		return repost || post && strings.HasPrefix(r.root(), r.author.uri(postNSID, ""))
	case "posts_with_media":
		return post && r.Embed.mediaType() == "app.bsky.embed.images"
	case "posts_with_video":
		return post && r.Embed.mediaType() == "app.bsky.embed.video"
	default:
		return repost || post
	}
}

func (s *Server) feedItem(c *call, r *record) object {
	item := object{}
	if r.collection == repostNSID {
		item["reason"] = object{
			"$type":     "app.bsky.feed.defs#reasonRepost",
			"by":        s.basicProfile(r.author),
			"uri":       r.uri,
			"cid":       r.cid,
			"indexedAt": datetime(r.indexedAt),
		}
		r = s.indexedPost(string(r.Subject))
	}
	item["post"] = s.postView(c, r)
	if r.Reply != nil {
		item["reply"] = object{"root": s.postOrNotFound(c, r.Reply.Root.URI), "parent": s.postOrNotFound(c, r.Reply.Parent.URI)}
	}
	return item
}

func (s *Server) postOrNotFound(c *call, uri string) object {
	if r := s.indexedPost(uri); r != nil {
		return s.postView(c, r)
	}
	return notFoundPost(uri)
}
