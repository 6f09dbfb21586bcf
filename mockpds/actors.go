package mockpds

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

func (c *call) getProfile() (any, error) {
	a := c.appView.find(c.text("actor"))
	if a == nil {
		return nil, invalid("Profile not found")
	}
	return c.detailedProfile(a), nil
}

func (c *call) getProfiles() (any, error) {
	var profiles []object
	for _, actor := range c.Query["actors"] {
		if a := c.appView.find(actor); a != nil {
			profiles = append(profiles, c.detailedProfile(a))
		} else if c.fromGuard() && c.find(actor) == nil {
			// A test may make up a DID for someone to follow or mention. The
			// guard would wait for ever for the index to show that account.
			profiles = append(profiles, object{"did": actor, "handle": "handle.invalid", "labels": []object{}})
		}
	}
	return object{"profiles": profiles}, nil
}

func (c *call) profile(a *Account) object {
	view := object{"did": a.DID, "handle": a.Handle, "labels": []object{}}
	if r := c.appView.record(a.uri(profileNSID, "self")); r != nil {
		view.with("labels", r.labels()).with("displayName", r.text("displayName")).with("description", r.text("description"))
	}
	if c.account != nil {
		view["viewer"] = c.appView.viewerState(c.account, a)
	}
	return view
}

func (c *call) detailedProfile(a *Account) object {
	x, view := c.appView, c.profile(a)
	view["postsCount"] = len(x.list(inCollection, a, postNSID))
	view["followsCount"] = len(x.list(inCollection, a, followNSID))
	view["followersCount"] = len(x.list(followNSID, nil, a.DID.String()))
	return view
}

// labels returns the views of a record's self-labels.
func (r *record) labels() []object {
	return each(r.children("labels.values"), func(label object) object {
		return object{"src": r.author.DID, "uri": r.uri, "cid": r.cid, "val": label.text("val"), "cts": datetime(r.indexedAt)}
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
	return slices.ContainsFunc(x.list(listItemNSID, nil, a.DID.String()), func(item *record) bool {
		return item.text("list") == list && item.author.DID.String() == owner
	})
}

// blocking returns the URI of a's block of other, or else of a list that a
// blocks and other is on, or "". Either account may be nil.
func (x index) blocking(a, other *Account) string {
	if a == nil || other == nil || a == other {
		return ""
	}
	return cmp.Or(x.link(a, blockNSID, other.DID.String()), x.blockingByList(a, other))
}

func (x index) blockingByList(a, other *Account) (list string) {
	for _, r := range x.list(inCollection, a, listBlockNSID) {
		if x.onList(other, r.subject()) {
			return r.subject()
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
func (c *call) getRelationships() (any, error) {
	x, actor := c.appView, c.text("actor")
	a, did := x.find(actor), ""
	if a != nil {
		did = a.DID.String()
	} else if strings.HasPrefix(actor, "did:") {
		did = actor
	}
	relationships := each(c.Query["others"], func(name string) object {
		if did == "" || !strings.HasPrefix(name, "did:") {
			return object{"$type": "app.bsky.graph.defs#notFoundActor", "actor": name, "notFound": true}
		}
		view := object{"$type": "app.bsky.graph.defs#relationship", "did": name}
		if other := x.find(name); a != nil && other != nil && other != a {
			view.with("following", x.link(a, followNSID, name)).with("followedBy", x.link(other, followNSID, did)).
				with("blocking", x.link(a, blockNSID, name)).with("blockedBy", x.link(other, blockNSID, did)).
				with("blockingByList", x.blockingByList(a, other)).with("blockedByList", x.blockingByList(other, a))
		}
		return view
	})
	return object{"relationships": relationships}.with("actor", did), nil
}

// setMuted serves muteActor and unmuteActor. It takes any DID, as the AppView does,
// but only a handle that it knows.
func (c *call) setMuted() (any, error) {
	actor, muted := c.text("actor"), c.Method == muteActorNSID
	switch {
	case muted && c.find(actor) == c.account:
		return nil, invalid("an account cannot mute itself")
	case !strings.HasPrefix(actor, "did:") && c.appView.find(actor) == nil:
		return nil, invalid("Actor not found")
	}
	c.account.muted[c.find(actor)] = muted
	return nil, nil
}

// Report is a copy of a report to moderators.
type Report struct {
	By         syntax.DID
	Subject    string // an account's DID, or a record's URI
	ReasonType string
	Reason     string

	_ struct{}
}

// Reports returns what createReport has received, oldest first.
func (s *Server) Reports() []Report {
	defer s.lock()()
	return slices.Clone(s.reports)
}

func (c *call) createReport() (any, error) {
	subject := c.input.child("subject")
	r := Report{By: c.account.DID, Subject: cmp.Or(subject.text("uri"), subject.text("did")), ReasonType: c.text("reasonType"), Reason: c.text("reason")}
	c.reports = append(c.reports, r)
	output := object{"id": len(c.reports), "reasonType": r.ReasonType, "subject": subject, "reportedBy": r.By, "createdAt": datetime(c.stamp())}
	return output.with("reason", r.Reason), nil
}
