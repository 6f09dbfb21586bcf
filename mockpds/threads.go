package mockpds

import "slices"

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
