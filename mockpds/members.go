package mockpds

import (
	"fmt"
	"slices"
)

// Leave takes the account out of a group conversation, which it did not start.
// getConvo and getConvoMembers go on listing it, with the kind
// pastGroupConvoMember, and getMessages gains a system message.
func (a *Account) Leave(convoID string) {
	s := a.server
	defer s.lock()()
	v := must(s.joined(a, convoID))
	if !v.isGroup() || v.members[0] == a {
		panic(fmt.Sprintf("mockpds: %s can leave only a group that another account started", a.Handle))
	}
	v.left = append(v.left, a)
	v.rev = s.nextTID()
	v.messages = append(v.messages, &message{Message: Message{ID: v.rev.String(), SentAt: s.stamp()}, leaver: a})
}

// has reports whether a is a member who has not left.
func (v *convo) has(a *Account) bool {
	return slices.Contains(v.members, a) && !slices.Contains(v.left, a)
}

func (s *Server) getConvoMembers(c *call) (any, error) {
	v, err := s.joined(c.account, c.query.Get("convoId"))
	if err != nil {
		return nil, err
	}
	members, cursor := page(c, v.members, ascending, func(a *Account) string {
		return fmt.Sprintf("%06d", slices.Index(v.members, a))
	})
	return pageOutput("members", s.memberViews(c, v, members), cursor), nil
}

// shownMembers returns those whom a conversation's view lists. For a group that
// is the viewer, one other member, and whoever has left.
func (v *convo) shownMembers(viewer *Account) []*Account {
	if !v.isGroup() {
		return v.members
	}
	shown := []*Account{viewer}
	if i := slices.IndexFunc(v.members, func(a *Account) bool { return a != viewer && v.has(a) }); i >= 0 {
		shown = append(shown, v.members[i])
	}
	return append(shown, v.left...)
}

func (s *Server) memberViews(c *call, v *convo, members []*Account) []object {
	return each(members, func(a *Account) object {
		view := s.basicProfile(c, a)
		switch {
		case !v.isGroup():
			view["kind"] = object{"$type": "chat.bsky.actor.defs#directConvoMember"}
		case !v.has(a):
			view["kind"] = object{"$type": "chat.bsky.actor.defs#pastGroupConvoMember"}
		case a == v.members[0]:
			view["kind"] = object{"$type": "chat.bsky.actor.defs#groupConvoMember", "role": "owner"}
		default:
			view["kind"] = object{"$type": "chat.bsky.actor.defs#groupConvoMember", "role": "standard"}
		}
		return view
	})
}
