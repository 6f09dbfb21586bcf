package mockpds

func (s *Server) getProfile(c *call) (any, error) {
	a := s.find(c.query.Get("actor"))
	if a == nil {
		return nil, invalid("Profile not found")
	}
	return s.detailedProfile(c, a), nil
}

func (s *Server) getProfiles(c *call) (any, error) {
	var profiles []object
	for _, actor := range c.query["actors"] {
		if a := s.find(actor); a != nil {
			profiles = append(profiles, s.detailedProfile(c, a))
		}
	}
	return object{"profiles": profiles}, nil
}

func (s *Server) basicProfile(a *Account) object {
	view := object{"did": a.DID, "handle": a.Handle, "labels": []object{}}
	if r := s.indexed(a.uri(profileNSID, "self")); r != nil {
		view["labels"] = r.labelViews()
		if r.DisplayName != "" {
			view["displayName"] = r.DisplayName
		}
	}
	return view
}

func (s *Server) profile(a *Account) object {
	view := s.basicProfile(a)
	if r := s.indexed(a.uri(profileNSID, "self")); r != nil && r.Description != "" {
		view["description"] = r.Description
	}
	return view
}

func (s *Server) detailedProfile(c *call, a *Account) object {
	count := func(collection string) int {
		return len(s.search(func(r *record) bool { return r.author == a && r.collection == collection }))
	}
	followers := s.pointingAt(followNSID, a.DID.String())
	view := s.profile(a)
	view["postsCount"], view["followsCount"], view["followersCount"] = count(postNSID), count(followNSID), len(followers)
	if c.account != nil {
		viewer := object{}
		noteOwn(viewer, "following", c.account, followers)
		noteOwn(viewer, "followedBy", a, s.pointingAt(followNSID, c.account.DID.String()))
		noteOwn(viewer, "blocking", c.account, s.pointingAt(blockNSID, a.DID.String()))
		view["viewer"] = viewer
	}
	return view
}

func (r *record) labelViews() []object {
	return each(r.Labels.Values, func(l selfLabel) object {
		return object{"src": r.author.DID, "uri": r.uri, "cid": r.cid, "val": l.Val, "cts": datetime(r.indexedAt)}
	})
}
