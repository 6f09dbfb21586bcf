package mockpds

import (
	"strings"
)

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
	x, view := s.appView(), s.profile(c, a)
	view["postsCount"] = len(x.collection(a, postNSID))
	view["followsCount"] = len(x.collection(a, followNSID))
	view["followersCount"] = len(x.pointingAt(followNSID, a.DID.String()))
	return view
}

func (r *record) labelViews() []object {
	return each(r.Labels.Values, func(l selfLabel) object {
		return object{"src": r.author.DID, "uri": r.uri, "cid": r.cid, "val": l.Val, "cts": datetime(r.indexedAt)}
	})
}

// Follow stores the account's follow of another.
func (a *Account) Follow(other *Account) Record { return a.seedLink(followNSID, other) }

// Block stores the account's block of another. The AppView then keeps each
// one's posts from the other. [Account.Delete] lifts the block.
func (a *Account) Block(other *Account) Record { return a.seedLink(blockNSID, other) }

func (a *Account) seedLink(collection string, other *Account) Record {
	defer a.server.lock()()
	return a.seed(collection, "", object{"subject": other.DID, "createdAt": datetime(a.server.stamp())})
}

// onList counts only the items that the list's owner wrote.
func (x index) onList(a *Account, list string) bool {
	owner, _, _ := splitURI(list)
	for _, item := range x.pointingAt(listItemNSID, a.DID.String()) {
		if item.List == list && item.author.DID.String() == owner {
			return true
		}
	}
	return false
}

// blocking returns the URI of a's block of other, or else of a list that a
// blocks and other is on, or "". Either account may be nil.
func (x index) blocking(a, other *Account) string {
	if a == nil || other == nil || a == other {
		return ""
	}
	if block := x.link(a, blockNSID, other.DID.String()); block != "" {
		return block
	}
	return x.blockingByList(a, other)
}

func (x index) blockingByList(a, other *Account) (list string) {
	for _, r := range x.collection(a, listBlockNSID) {
		if x.onList(other, string(r.Subject)) {
			return string(r.Subject)
		}
	}
	return ""
}

// blocked reports whether either account blocks the other.
func (x index) blocked(a, other *Account) bool {
	return x.blocking(a, other) != "" || x.blocking(other, a) != ""
}

// blockState is the part of an account's viewer state that is about blocks.
func (x index) blockState(viewer, a *Account) object {
	return object{"blockedBy": x.blocking(a, viewer) != ""}.with("blocking", x.blocking(viewer, a))
}

// viewerState is how viewer and a stand to each other. A block hides their follows.
func (x index) viewerState(viewer, a *Account) object {
	state := x.blockState(viewer, a)
	state["muted"] = viewer.muted[a]
	if a != viewer && !x.blocked(viewer, a) {
		state.with("following", x.link(viewer, followNSID, a.DID.String())).
			with("followedBy", x.link(a, followNSID, viewer.DID.String()))
	}
	return state
}

// getRelationships keeps the AppView's quirks: among the others, a handle is
// never found, and a DID always is.
func (s *Server) getRelationships(c *call) (any, error) {
	x, actor := s.appView(), c.query.Get("actor")
	a, did := x.account(actor), ""
	if a != nil {
		did = a.DID.String()
	} else if strings.HasPrefix(actor, "did:") {
		did = actor
	}
	relationships := each(c.query["others"], func(name string) object {
		if did == "" || !strings.HasPrefix(name, "did:") {
			return object{"$type": "app.bsky.graph.defs#notFoundActor", "actor": name, "notFound": true}
		}
		view := object{"$type": "app.bsky.graph.defs#relationship", "did": name}
		if other := x.account(name); a != nil && other != nil && other != a {
			view.with("following", x.link(a, followNSID, name)).with("followedBy", x.link(other, followNSID, did)).
				with("blocking", x.link(a, blockNSID, name)).with("blockedBy", x.link(other, blockNSID, did)).
				with("blockingByList", x.blockingByList(a, other)).with("blockedByList", x.blockingByList(other, a))
		}
		return view
	})
	return object{"relationships": relationships}.with("actor", did), nil
}

type muteInput struct {
	Actor string `json:"actor"`
}

func (s *Server) muteActor(c *call, in muteInput) (any, error) {
	if s.find(in.Actor) == c.account {
		return nil, invalid("an account cannot mute itself")
	}
	return nil, s.setMuted(c.account, in.Actor, true)
}

func (s *Server) unmuteActor(c *call, in muteInput) (any, error) {
	return nil, s.setMuted(c.account, in.Actor, false)
}

// setMuted takes any DID, as the AppView does, but only a handle that it knows.
func (s *Server) setMuted(a *Account, actor string, muted bool) error {
	if strings.HasPrefix(actor, "did:") || s.appView().account(actor) != nil {
		a.muted[s.find(actor)] = muted
		return nil
	}
	return invalid("Actor not found")
}
