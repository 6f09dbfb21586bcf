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
