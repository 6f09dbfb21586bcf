package mockpds

func (s *Server) getPostThread(c *call) (any, error) {
	r := s.indexedPost(c.query.Get("uri"))
	if r == nil {
		return nil, badRequest("NotFound", "Post not found: %s", c.query.Get("uri"))
	}
	return object{"thread": s.threadView(c, r, c.number("parentHeight", 80), c.number("depth", 6))}, nil
}

func (s *Server) threadView(c *call, r *record, height, depth int) object {
	view := object{"$type": "app.bsky.feed.defs#threadViewPost", "post": s.postView(c, r)}
	if r.Reply != nil && height > 0 {
		view["parent"] = notFoundPost(r.Reply.Parent.URI)
		if parent := s.indexed(r.Reply.Parent.URI); parent != nil && r.answers(parent) {
			view["parent"] = s.threadView(c, parent, height-1, 0)
		}
	}
	if depth > 0 {
		view["replies"] = each(s.replies(r), func(reply *record) object { return s.threadView(c, reply, 0, depth-1) })
	}
	return view
}

func (s *Server) replies(parent *record) []*record {
	return s.search(func(r *record) bool { return r.answers(parent) })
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
