package mockpds

import (
	"slices"
	"time"
)

func (s *Server) listNotifications(c *call) (any, error) {
	x, a, wanted := s.appView(), c.account, c.query["reasons"]
	records, cursor := page(c, x.search(func(r *record) bool {
		reason, _ := x.notifies(r, a)
		return reason != "" && (len(wanted) == 0 || slices.Contains(wanted, reason)) && !x.silenced(r, reason, a)
	}), descending, byOrder)
	out := pageOutput("notifications", each(records, func(r *record) object { return s.notification(c, r) }), cursor)
	if !a.seenAt.IsZero() {
		out["seenAt"] = datetime(a.seenAt)
	}
	return out, nil
}

// getUnreadCount counts even what listNotifications leaves out, as the AppView does.
func (s *Server) getUnreadCount(c *call) (any, error) {
	if c.query.Get("seenAt") != "" {
		return nil, invalid("the seenAt parameter is not supported")
	}
	x := s.appView()
	return object{"count": len(x.search(func(r *record) bool {
		reason, _ := x.notifies(r, c.account)
		return reason != "" && !c.account.hasSeen(r)
	}))}, nil
}

func (s *Server) notification(c *call, r *record) object {
	reason, about := s.appView().notifies(r, c.account)
	return object{
		"uri":       r.uri,
		"cid":       r.cid,
		"author":    s.profile(c, r.author),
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

type seenInput struct {
	SeenAt time.Time `json:"seenAt"`
}

func (s *Server) updateSeen(c *call, in seenInput) (any, error) {
	c.account.seenAt, c.account.seenThrough = in.SeenAt.UTC(), s.nextTID()
	return nil, nil
}
