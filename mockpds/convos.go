package mockpds

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const groupLimit = 1000

type convo struct {
	id          string
	members     []*Account // past ones too; more than two make a group, which the first owns
	left        []*Account
	createdAt   time.Time
	rev         syntax.TID
	messages    []*message          // oldest first
	readThrough map[*Account]string // a message ID
}

func (v *convo) isGroup() bool { return len(v.members) > 2 }

// Convo returns the ID of the account's conversation with one other account,
// starting it if need be. With several others it starts a new group, for which
// getConvo lists only two members and getConvoMembers lists all.
func (a *Account) Convo(others ...*Account) string {
	defer a.server.lock()()
	return must(a.server.convoOf(a, others)).id
}

func (s *Server) convoOf(a *Account, others []*Account) (*convo, error) {
	members := []*Account{a}
	for _, other := range others {
		if !slices.Contains(members, other) {
			members = append(members, other)
		}
	}
	if len(members) < 2 {
		return nil, invalid("a conversation needs another member")
	}
	for _, v := range s.convos {
		if len(members) == 2 && !v.isGroup() && slices.Contains(v.members, a) && slices.Contains(v.members, members[1]) {
			return v, nil
		}
	}
	tid := s.nextTID()
	v := &convo{id: tid.String(), members: members, createdAt: s.stamp(), rev: tid, readThrough: map[*Account]string{}}
	s.convos = append(s.convos, v)
	return v, nil
}

// joined returns a conversation that a is a member of.
func (s *Server) joined(a *Account, id string) (*convo, error) {
	for _, v := range s.convos {
		if v.id == id && v.has(a) {
			return v, nil
		}
	}
	return nil, badRequest("InvalidConvo", "no such conversation")
}

func (s *Server) getConvo(c *call) (any, error) {
	v, err := s.joined(c.account, c.query.Get("convoId"))
	if err != nil {
		return nil, err
	}
	return object{"convo": s.convoView(c, v)}, nil
}

func (s *Server) getConvoForMembers(c *call) (any, error) {
	var others []*Account
	for _, did := range c.query["members"] {
		a := s.find(did)
		if a == nil {
			return nil, badRequest("RecipientNotFound", "no account %s", did)
		}
		if a != c.account && !slices.Contains(others, a) {
			others = append(others, a)
		}
	}
	if len(others) > 1 {
		return nil, invalid("this method is for conversations of two")
	}
	v, err := s.convoOf(c.account, others)
	if err != nil {
		return nil, err
	}
	return object{"convo": s.convoView(c, v)}, nil
}

func (s *Server) listConvos(c *call) (any, error) {
	var convos []*convo
	for _, v := range s.convos {
		if v.has(c.account) && v.matches(c) {
			convos = append(convos, v)
		}
	}
	convos, cursor := page(c, convos, descending, func(v *convo) string { return v.rev.String() })
	return pageOutput("convos", each(convos, func(v *convo) object { return s.convoView(c, v) }), cursor), nil
}

// matches applies the filters of listConvos. Every conversation is accepted and unlocked.
func (v *convo) matches(c *call) bool {
	allows := func(name, value string) bool { return c.query.Get(name) == "" || c.query.Get(name) == value }
	kind, readState := "direct", "read"
	if v.isGroup() {
		kind = "group"
	}
	if v.unread(c.account) > 0 {
		readState = "unread"
	}
	return allows("kind", kind) && allows("readState", readState) && allows("status", "accepted") && allows("lockStatus", "unlocked")
}

type updateReadInput struct {
	ConvoID   string `json:"convoId"`
	MessageID string `json:"messageId"`
}

func (s *Server) updateRead(c *call, in updateReadInput) (any, error) {
	v, err := s.joined(c.account, in.ConvoID)
	if err != nil {
		return nil, err
	}
	v.readThrough[c.account] = cmp.Or(in.MessageID, v.rev.String())
	return object{"convo": s.convoView(c, v)}, nil
}

func (v *convo) unread(a *Account) (n int) {
	for _, m := range v.messages {
		if m.leaver == nil && m.ID > v.readThrough[a] {
			n++
		}
	}
	return n
}

func (s *Server) convoView(c *call, v *convo) object {
	kind := object{"$type": "chat.bsky.convo.defs#directConvo"}
	if v.isGroup() {
		kind = object{
			"$type":       "chat.bsky.convo.defs#groupConvo",
			"name":        "Group " + v.id,
			"createdAt":   datetime(v.createdAt),
			"lockStatus":  "unlocked",
			"memberCount": len(v.members) - len(v.left),
			"memberLimit": max(groupLimit, len(v.members)),
		}
	}
	view := object{
		"id":          v.id,
		"rev":         v.rev,
		"kind":        kind,
		"members":     s.memberViews(c, v, v.shownMembers(c.account)),
		"muted":       false,
		"status":      "accepted",
		"unreadCount": v.unread(c.account),
	}
	if len(v.messages) > 0 {
		view["lastMessage"] = s.messageView(c, v.messages[len(v.messages)-1])
	}
	return view
}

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
