package mockpds

import (
	"slices"
	"time"
)

func (s *Server) listNotifications(c *call) (any, error) {
	a, wanted := c.account, c.query["reasons"]
	records, cursor := page(c, s.search(func(r *record) bool {
		reason, _ := s.notifies(r, a)
		return reason != "" && (len(wanted) == 0 || slices.Contains(wanted, reason))
	}), descending, byOrder)
	out := pageOutput("notifications", each(records, func(r *record) object { return s.notification(r, a) }), cursor)
	if !a.seenAt.IsZero() {
		out["seenAt"] = datetime(a.seenAt)
	}
	return out, nil
}

func (s *Server) notification(r *record, a *Account) object {
	reason, about := s.notifies(r, a)
	view := object{
		"uri":       r.uri,
		"cid":       r.cid,
		"author":    s.profile(r.author),
		"reason":    reason,
		"record":    r.value,
		"indexedAt": datetime(r.indexedAt),
		// Time alone would call a record read that came just after updateSeen, in the same millisecond.
		"isRead": r.order < a.seenThrough && !r.indexedAt.After(a.seenAt),
	}
	if about != "" {
		view["reasonSubject"] = about
	}
	return view
}

// notifies says why r concerns a, if it does, and which post of a's it is about.
func (s *Server) notifies(r *record, a *Account) (reason, about string) {
	ours := func(uri string) bool {
		post := s.indexedPost(uri)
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
	case r.Reply != nil && ours(r.Reply.Parent.URI) && r.answers(s.indexedPost(r.Reply.Parent.URI)):
		return "reply", r.Reply.Parent.URI
	case r.mentions(a):
		return "mention", ""
	case ours(r.Embed.quoted()):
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
