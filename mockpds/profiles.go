package mockpds

func (s *Server) getProfile(c *call) (any, error) {
	a := s.appView().account(c.query.Get("actor"))
	if a == nil {
		return nil, invalid("Profile not found")
	}
	return s.detailedProfile(c, a), nil
}

func (s *Server) getProfiles(c *call) (any, error) {
	var profiles []object
	for _, actor := range c.query["actors"] {
		if a := s.appView().account(actor); a != nil {
			profiles = append(profiles, s.detailedProfile(c, a))
		} else if c.fromGuard() && s.find(actor) == nil {
			// A test may make up a DID for someone to follow or mention. The
			// guard would wait for ever for the index to show that account.
			profiles = append(profiles, object{"did": actor, "handle": "handle.invalid", "labels": []object{}})
		}
	}
	return object{"profiles": profiles}, nil
}

func (s *Server) basicProfile(c *call, a *Account) object {
	view := object{"did": a.DID, "handle": a.Handle, "labels": []object{}}
	if r := s.appView().record(a.uri(profileNSID, "self")); r != nil {
		view["labels"] = r.labelViews()
		view.with("displayName", r.DisplayName)
	}
	if c.account != nil {
		view["viewer"] = s.appView().viewerState(c.account, a)
	}
	return view
}

func (s *Server) profile(c *call, a *Account) object {
	view := s.basicProfile(c, a)
	if r := s.appView().record(a.uri(profileNSID, "self")); r != nil && r.Description != "" {
		view["description"] = r.Description
	}
	return view
}

func (s *Server) detailedProfile(c *call, a *Account) object {
	count := func(collection string) int {
		return len(s.appView().search(func(r *record) bool { return r.author == a && r.collection == collection }))
	}
	followers := s.appView().pointingAt(followNSID, a.DID.String())
	view := s.profile(c, a)
	view["postsCount"], view["followsCount"], view["followersCount"] = count(postNSID), count(followNSID), len(followers)
	return view
}

func (r *record) labelViews() []object {
	return each(r.Labels.Values, func(l selfLabel) object {
		return object{"src": r.author.DID, "uri": r.uri, "cid": r.cid, "val": l.Val, "cts": datetime(r.indexedAt)}
	})
}
