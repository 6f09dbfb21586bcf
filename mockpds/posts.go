package mockpds

import (
	"net/http"
	"slices"
	"strings"
)

// getPosts leaves out a post that is behind a block, just as one that is deleted or not indexed.
func (s *Server) getPosts(c *call) (any, error) {
	x, uris := s.appView(), c.query["uris"]
	var posts []object
	for i, uri := range uris {
		if !strings.HasPrefix(uri, "at://did:") {
			return nil, &xrpcError{http.StatusBadGateway, "InternalServerError", "the AppView fails on a URI that holds a handle"}
		}
		if r := x.post(uri); r != nil && slices.Index(uris, uri) == i && !x.blocked(c.account, r.author) {
			posts = append(posts, s.postView(c, r))
		}
	}
	return object{"posts": posts}, nil
}

// postSummary is what a post's own view and the view of it in a quote have in common.
func (s *Server) postSummary(c *call, r *record) object {
	x := s.appView()
	return object{
		"uri":         r.uri,
		"cid":         r.cid,
		"author":      s.basicProfile(c, r.author),
		"labels":      r.labelViews(),
		"indexedAt":   datetime(r.indexedAt),
		"replyCount":  len(x.replies(r)),
		"likeCount":   len(x.pointingAt(likeNSID, r.uri)),
		"repostCount": len(x.pointingAt(repostNSID, r.uri)),
		"quoteCount":  len(x.search(func(q *record) bool { return q.collection == postNSID && q.Embed.quoted() == r.uri })),
	}
}

func (s *Server) postView(c *call, r *record) object {
	x, view := s.appView(), s.postSummary(c, r).with("$type", "app.bsky.feed.defs#postView")
	view["record"] = r.value
	if embed := s.embedView(c, r, r.Embed); embed != nil {
		view["embed"] = embed
	}
	if gate := x.threadgateView(r.uri); gate != nil && r.Reply == nil {
		view["threadgate"] = gate
	}
	if c.account != nil {
		view["viewer"] = x.postViewerState(c.account, r)
	}
	return view
}

func (x index) postViewerState(viewer *Account, r *record) object {
	state := object{"threadMuted": false, "embeddingDisabled": !x.mayQuote(viewer, r.uri)}
	// The AppView says nothing of replies in a thread that has no gate.
	if r.breaksThreadgate || x.gateRecord(threadgateNSID, r.root()) != nil {
		state["replyDisabled"] = r.breaksThreadgate || !x.mayReply(viewer, r.root())
	}
	return state.with("like", x.link(viewer, likeNSID, r.uri)).with("repost", x.link(viewer, repostNSID, r.uri))
}

func notFoundPost(uri string) object {
	return object{"$type": "app.bsky.feed.defs#notFoundPost", "uri": uri, "notFound": true}
}

func (s *Server) blockedPost(c *call, r *record) object {
	author := object{"did": r.author.DID}
	if c.account != nil {
		author["viewer"] = s.appView().blockState(c.account, r.author)
	}
	return object{"$type": "app.bsky.feed.defs#blockedPost", "uri": r.uri, "blocked": true, "author": author}
}

func (s *Server) getPostThread(c *call) (any, error) {
	x := s.appView()
	r := x.post(c.query.Get("uri"))
	if r == nil {
		return nil, badRequest("NotFound", "Post not found: %s", c.query.Get("uri"))
	}
	height, depth := c.number("parentHeight", 80), c.number("depth", 6)
	if r.breaksThreadgate {
		height, depth = 0, 0 // It can be opened, but stands alone.
	}
	out := object{"thread": s.threadView(c, r, height, depth)}
	if gate := x.threadgateView(r.root()); gate != nil {
		out["threadgate"] = gate
	}
	return out, nil
}

func (s *Server) threadView(c *call, r *record, height, depth int) object {
	x := s.appView()
	if x.blocked(c.account, r.author) {
		return s.blockedPost(c, r)
	}
	view := object{"$type": "app.bsky.feed.defs#threadViewPost", "post": s.postView(c, r)}
	if r.Reply != nil && height > 0 {
		switch parent := x.record(r.Reply.Parent.URI); {
		case parent == nil || !r.answers(parent):
			view["parent"] = notFoundPost(r.Reply.Parent.URI)
		case x.blocked(r.author, parent.author):
			view["parent"] = s.blockedPost(c, parent)
		default:
			view["parent"] = s.threadView(c, parent, height-1, 0)
		}
	}
	if depth > 0 {
		// A block between the two authors hides a reply from everyone.
		shown := slices.DeleteFunc(x.replies(r), func(reply *record) bool { return x.blocked(reply.author, r.author) })
		view["replies"] = each(shown, func(reply *record) object { return s.threadView(c, reply, 0, depth-1) })
	}
	return view
}

func (x index) replies(parent *record) []*record {
	return x.search(func(r *record) bool { return r.answers(parent) && !r.breaksThreadgate })
}

// answers reports whether r is a reply to parent that names the right root.
// The PDS stores one with a wrong root, and the AppView hides it.
func (r *record) answers(parent *record) bool {
	return r.collection == postNSID && parent.collection == postNSID &&
		r.Reply != nil && r.Reply.Parent.URI == parent.uri && r.Reply.Root.URI == parent.root()
}

func (r *record) root() string {
	if r.Reply != nil {
		return r.Reply.Root.URI
	}
	return r.uri
}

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
		return post && (r.Embed.mediaType() == "app.bsky.embed.images" || r.Embed.mediaType() == "app.bsky.embed.gallery")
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
