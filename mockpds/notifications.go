package mockpds

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

func (c *call) listNotifications() (any, error) {
	x, a, wanted := c.appView, c.account, c.Query["reasons"]
	out := page(c, "notifications", x.list(naming, nil, a.DID.String()), descending, byOrder, func(r *record) object {
		reason, about := x.notifies(r, a)
		if reason == "" || len(wanted) > 0 && !slices.Contains(wanted, reason) || x.silenced(r, reason, a) {
			return nil
		}
		view := c.recordView(r).with("reasonSubject", about)
		view["reason"], view["record"], view["isRead"] = reason, r.value, a.hasSeen(r)
		return view
	})
	if !a.seenAt.IsZero() {
		out["seenAt"] = datetime(a.seenAt)
	}
	return out, nil
}

// getUnreadCount counts even what listNotifications leaves out, as the AppView does.
func (c *call) getUnreadCount() (any, error) {
	records, count := c.appView.list(naming, nil, c.account.DID.String()), 0
	for i := len(records) - 1; i >= 0 && !c.account.hasSeen(records[i]); i-- {
		if reason, _ := c.appView.notifies(records[i], c.account); reason != "" {
			count++
		}
	}
	return object{"count": count}, nil
}

func (c *call) updateSeen() (any, error) {
	c.account.seenAt, c.account.seenThrough = syntax.Datetime(c.text("seenAt")).Time().UTC(), c.nextTID()
	return nil, nil
}

// hasSeen cannot go by time alone, which would call a record read that came
// just after updateSeen, in the same millisecond.
func (a *Account) hasSeen(r *record) bool {
	return r.order < a.seenThrough && !r.indexedAt.After(a.seenAt)
}

// silenced reports whether a block, a mute or a's hiding of a reply keeps r out of a's notifications.
func (x index) silenced(r *record, reason string, a *Account) bool {
	gate := x.gate(threadgateNSID, r.root())
	hidden := reason == "reply" && gate != nil && gate.author == a && gate.lists("hiddenReplies", r.uri)
	return hidden || a.muted[r.author] || x.blocked(a, r.author)
}

// notifies says why another's record that names a concerns a, if it does, and
// which post of a's it is about.
func (x index) notifies(r *record, a *Account) (reason, about string) {
	ours := func(post *record) bool { return post != nil && post.author == a }
	switch subject := r.subject(); {
	case r.collection == followNSID && subject == a.DID.String():
		return "follow", ""
	case r.collection == likeNSID && ours(x.post(subject)):
		return "like", subject
	case r.collection == repostNSID && ours(x.post(subject)):
		return "repost", subject
	case r.collection != postNSID:
	case !r.breaksThreadgate && ours(x.answered(r)):
		return "reply", r.parent()
	case slices.Contains(r.mentions(), a.DID.String()):
		return "mention", ""
	case !r.breaksPostgate && ours(x.post(r.quoted())):
		return "quote", r.quoted()
	}
	return "", ""
}
