package mockpds

import "strings"

func (s *Server) getAuthorFeed(c *call) (any, error) {
	x, filter := s.appView(), c.query.Get("filter")
	a := x.account(c.query.Get("actor"))
	switch {
	case a == nil:
		return nil, invalid("Profile not found")
	case x.blocking(c.account, a) != "":
		return nil, badRequest("BlockedActor", "the viewer blocks %s", a.DID)
	case x.blocking(a, c.account) != "":
		return nil, badRequest("BlockedByActor", "%s blocks the viewer", a.DID)
	}
	items, cursor := page(c, x.search(func(r *record) bool { return r.author == a && x.inFeed(c.account, r, filter) }), descending, byOrder)
	return pageOutput("feed", each(items, func(r *record) object { return s.feedItem(c, r) }), cursor), nil
}

func (x index) inFeed(viewer *Account, r *record, filter string) bool {
	reposted := x.post(string(r.Subject))
	repost := r.collection == repostNSID && reposted != nil && !x.blocked(viewer, reposted.author)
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
			"by":        s.basicProfile(c, r.author),
			"uri":       r.uri,
			"cid":       r.cid,
			"indexedAt": datetime(r.indexedAt),
		}
		r = s.appView().post(string(r.Subject))
	}
	item["post"] = s.postView(c, r)
	if r.Reply != nil && !r.breaksThreadgate {
		item["reply"] = object{"root": s.postAbove(c, r, r.Reply.Root.URI), "parent": s.postAbove(c, r, r.Reply.Parent.URI)}
	}
	return item
}

// postAbove returns the view of a reply's parent or root, or of why there is none.
func (s *Server) postAbove(c *call, reply *record, uri string) object {
	x := s.appView()
	switch r := x.post(uri); {
	case r == nil:
		return notFoundPost(uri)
	case x.blocked(c.account, r.author) || x.blocked(reply.author, r.author):
		return s.blockedPost(c, r)
	default:
		return s.postView(c, r)
	}
}
