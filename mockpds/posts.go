package mockpds

func (s *Server) getPosts(c *call) (any, error) {
	var posts []object
	for _, uri := range c.query["uris"] {
		if r := s.indexedPost(uri); r != nil {
			posts = append(posts, s.postView(c, r))
		}
	}
	return object{"posts": posts}, nil
}

func (s *Server) postView(c *call, r *record) object {
	likes, reposts := s.pointingAt(likeNSID, r.uri), s.pointingAt(repostNSID, r.uri)
	quotes := s.search(func(q *record) bool { return q.collection == postNSID && q.Embed.quoted() == r.uri })
	view := object{
		"$type":       "app.bsky.feed.defs#postView",
		"uri":         r.uri,
		"cid":         r.cid,
		"author":      s.basicProfile(r.author),
		"record":      r.value,
		"labels":      r.labelViews(),
		"indexedAt":   datetime(r.indexedAt),
		"replyCount":  len(s.replies(r)),
		"likeCount":   len(likes),
		"repostCount": len(reposts),
		"quoteCount":  len(quotes),
	}
	if embed := s.embedView(c, r.author, r.Embed); embed != nil {
		view["embed"] = embed
	}
	if c.account != nil {
		viewer := object{}
		noteOwn(viewer, "like", c.account, likes)
		noteOwn(viewer, "repost", c.account, reposts)
		view["viewer"] = viewer
	}
	return view
}

func notFoundPost(uri string) object {
	return object{"$type": "app.bsky.feed.defs#notFoundPost", "uri": uri, "notFound": true}
}
