package mockpds

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

func (c *call) getProfile() (any, error) {
	a := c.appView().find(c.text("actor"))
	if a == nil {
		return nil, invalid("Profile not found")
	}
	return c.detailedProfile(a), nil
}

func (c *call) getProfiles() (any, error) {
	var profiles []object
	for _, actor := range c.query["actors"] {
		if a := c.appView().find(actor); a != nil {
			profiles = append(profiles, c.detailedProfile(a))
		} else if c.fromGuard() && c.find(actor) == nil {
			// A test may make up a DID for someone to follow or mention. The
			// guard would wait for ever for the index to show that account.
			profiles = append(profiles, object{"did": actor, "handle": "handle.invalid", "labels": []object{}})
		}
	}
	return object{"profiles": profiles}, nil
}

func (c *call) basicProfile(a *Account) object {
	view := object{"did": a.DID, "handle": a.Handle, "labels": []object{}}
	if r := c.appView().record(a.uri(profileNSID, "self")); r != nil {
		view["labels"] = r.labelViews()
		view.with("displayName", r.DisplayName)
	}
	if c.account != nil {
		view["viewer"] = c.appView().viewerState(c.account, a)
	}
	return view
}

func (c *call) profile(a *Account) object {
	view := c.basicProfile(a)
	if r := c.appView().record(a.uri(profileNSID, "self")); r != nil && r.Description != "" {
		view["description"] = r.Description
	}
	return view
}

func (c *call) detailedProfile(a *Account) object {
	x, view := c.appView(), c.profile(a)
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
func (c *call) getRelationships() (any, error) {
	x, actor := c.appView(), c.text("actor")
	a, did := x.find(actor), ""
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
	actor, muted := c.text("actor"), c.nsid == muteActorNSID
	switch {
	case muted && c.find(actor) == c.account:
		return nil, invalid("an account cannot mute itself")
	case !strings.HasPrefix(actor, "did:") && c.appView().find(actor) == nil:
		return nil, invalid("Actor not found")
	}
	c.account.muted[c.find(actor)] = muted
	return nil, nil
}

func (c *call) listNotifications() (any, error) {
	x, a, wanted := c.appView(), c.account, c.query["reasons"]
	records, cursor := page(c, x.search(func(r *record) bool {
		reason, _ := x.notifies(r, a)
		return reason != "" && (len(wanted) == 0 || slices.Contains(wanted, reason)) && !x.silenced(r, reason, a)
	}), descending, byOrder)
	out := pageOutput("notifications", each(records, func(r *record) object { return c.notification(r) }), cursor)
	if !a.seenAt.IsZero() {
		out["seenAt"] = datetime(a.seenAt)
	}
	return out, nil
}

// getUnreadCount counts even what listNotifications leaves out, as the AppView does.
func (c *call) getUnreadCount() (any, error) {
	if c.text("seenAt") != "" {
		return nil, invalid("the seenAt parameter is not supported")
	}
	x := c.appView()
	return object{"count": len(x.search(func(r *record) bool {
		reason, _ := x.notifies(r, c.account)
		return reason != "" && !c.account.hasSeen(r)
	}))}, nil
}

func (c *call) notification(r *record) object {
	reason, about := c.appView().notifies(r, c.account)
	return object{
		"uri":       r.uri,
		"cid":       r.cid,
		"author":    c.profile(r.author),
		"reason":    reason,
		"record":    r.value,
		"labels":    r.labelViews(),
		"indexedAt": datetime(r.indexedAt),
		"isRead":    c.account.hasSeen(r),
	}.with("reasonSubject", about)
}

// hasSeen cannot go by time alone, which would call a record read that came
// just after updateSeen, in the same millisecond.
func (a *Account) hasSeen(r *record) bool {
	return r.order < a.seenThrough && !r.indexedAt.After(a.seenAt)
}

// silenced reports whether a block, a mute or a's hiding of a reply keeps r out of a's notifications.
func (x index) silenced(r *record, reason string, a *Account) bool {
	gate := x.gateRecord(threadgateNSID, r.root())
	hidden := reason == "reply" && gate != nil && gate.author == a && slices.Contains(gate.HiddenReplies, r.uri)
	return hidden || a.muted[r.author] || x.blocked(a, r.author)
}

// notifies says why r concerns a, if it does, and which post of a's it is about.
func (x index) notifies(r *record, a *Account) (reason, about string) {
	ours := func(uri string) bool {
		post := x.post(uri)
		return post != nil && post.author == a
	}
	switch target := string(r.Subject); {
	case r.author == a:
	case r.collection == followNSID && target == a.DID.String():
		return "follow", ""
	case r.collection == likeNSID && ours(target):
		return "like", target
	case r.collection == repostNSID && ours(target):
		return "repost", target
	case r.collection != postNSID:
	case r.Reply != nil && !r.breaksThreadgate && ours(r.Reply.Parent.URI) && r.answers(x.post(r.Reply.Parent.URI)):
		return "reply", r.Reply.Parent.URI
	case r.mentions(a):
		return "mention", ""
	case !r.breaksPostgate && ours(r.Embed.quoted()):
		return "quote", r.Embed.quoted()
	}
	return "", ""
}

func (r *record) mentions(a *Account) bool {
	for _, facet := range r.Facets {
		for _, feature := range facet.Features {
			if feature.DID == a.DID.String() {
				return true
			}
		}
	}
	return false
}

func (c *call) updateSeen() (any, error) {
	c.account.seenAt, c.account.seenThrough = syntax.Datetime(c.text("seenAt")).Time().UTC(), c.nextTID()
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
	subject := object(c.input["subject"].(map[string]any))
	r := Report{By: c.account.DID, Subject: cmp.Or(subject.text("uri"), subject.text("did")), ReasonType: c.text("reasonType"), Reason: c.text("reason")}
	c.reports = append(c.reports, r)
	output := object{"id": len(c.reports), "reasonType": r.ReasonType, "subject": subject, "reportedBy": r.By, "createdAt": datetime(c.stamp())}
	return output.with("reason", r.Reason), nil
}
