package mockpds

import (
	"cmp"
	"encoding/json"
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

func (c *call) getConvo() (any, error) { return object{"convo": c.convoView(c.convo)}, nil }

func (c *call) getConvoForMembers() (any, error) {
	var others []*Account
	for _, did := range c.query["members"] {
		a := c.find(did)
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
	v, err := c.convoOf(c.account, others)
	if err != nil {
		return nil, err
	}
	return object{"convo": c.convoView(v)}, nil
}

func (c *call) listConvos() (any, error) {
	var convos []*convo
	for _, v := range c.convos {
		if v.has(c.account) && v.matches(c) {
			convos = append(convos, v)
		}
	}
	convos, cursor := page(c, convos, descending, func(v *convo) string { return v.rev.String() })
	return pageOutput("convos", each(convos, func(v *convo) object { return c.convoView(v) }), cursor), nil
}

// matches applies the filters of listConvos. Every conversation is accepted and unlocked.
func (v *convo) matches(c *call) bool {
	allows := func(name, value string) bool { return c.text(name) == "" || c.text(name) == value }
	kind, readState := "direct", "read"
	if v.isGroup() {
		kind = "group"
	}
	if v.unread(c.account) > 0 {
		readState = "unread"
	}
	return allows("kind", kind) && allows("readState", readState) && allows("status", "accepted") && allows("lockStatus", "unlocked")
}

func (c *call) updateRead() (any, error) {
	c.convo.readThrough[c.account] = cmp.Or(c.text("messageId"), c.convo.rev.String())
	return c.getConvo()
}

func (v *convo) unread(a *Account) (n int) {
	for _, m := range v.messages {
		if m.leaver == nil && m.ID > v.readThrough[a] {
			n++
		}
	}
	return n
}

func (c *call) convoView(v *convo) object {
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
		"members":     c.memberViews(v, v.shownMembers(c.account)),
		"muted":       false,
		"status":      "accepted",
		"unreadCount": v.unread(c.account),
	}
	if len(v.messages) > 0 {
		view["lastMessage"] = c.messageView(v.messages[len(v.messages)-1])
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

func (c *call) getConvoMembers() (any, error) {
	v := c.convo
	members, cursor := page(c, v.members, ascending, func(a *Account) string {
		return fmt.Sprintf("%06d", slices.Index(v.members, a))
	})
	return pageOutput("members", c.memberViews(v, members), cursor), nil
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

func (c *call) memberViews(v *convo, members []*Account) []object {
	return each(members, func(a *Account) object {
		view := c.basicProfile(a)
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

// Message is a copy of a chat message.
type Message struct {
	ID      string
	ConvoID string
	Sender  syntax.DID
	Text    string
	SentAt  time.Time
}

type message struct {
	Message
	body    messageBody
	replyTo *message
	leaver  *Account // set in the system message that says who left
}

type messageBody struct {
	Text    string          `json:"text"`
	Facets  json.RawMessage `json:"facets"`
	Embed   *embed          `json:"embed"`
	ReplyTo *struct {
		MessageID string `json:"messageId"`
	} `json:"replyTo"`
}

type sendInput struct {
	ConvoID string      `json:"convoId"`
	Message messageBody `json:"message"`
}

// Message stores a direct message from the account to another.
func (a *Account) Message(to *Account, text string) Message {
	s := a.server
	defer s.lock()()
	return s.deliver(must(s.convoOf(a, []*Account{to})), a, messageBody{Text: text}).Message
}

// Messages returns the messages of a conversation, oldest first.
func (s *Server) Messages(convoID string) []Message {
	defer s.lock()()
	var messages []Message
	for _, v := range s.convos {
		if v.id == convoID {
			for _, m := range v.messages {
				if m.leaver == nil {
					messages = append(messages, m.Message)
				}
			}
		}
	}
	return messages
}

func (s *Server) deliver(v *convo, from *Account, body messageBody) *message {
	v.rev = s.nextTID()
	m := &message{
		Message: Message{ID: v.rev.String(), ConvoID: v.id, Sender: from.DID, Text: body.Text, SentAt: s.stamp()},
		body:    body,
		replyTo: v.replyTarget(body),
	}
	v.messages, v.readThrough[from] = append(v.messages, m), m.ID
	return m
}

// replyTarget returns the message of v that body replies to, or nil.
func (v *convo) replyTarget(body messageBody) *message {
	if body.ReplyTo == nil {
		return nil
	}
	for _, m := range v.messages {
		if m.ID == body.ReplyTo.MessageID && m.leaver == nil {
			return m
		}
	}
	return nil
}

func (c *call) sendMessage() (any, error) {
	views, err := c.send([]object{c.input})
	if err != nil {
		return nil, err
	}
	return views[0], nil
}

func (c *call) sendMessageBatch() (any, error) {
	views, err := c.send(c.input["items"])
	return object{"items": views}, err
}

// send delivers all of a list of sendInputs or none, and returns their views.
func (c *call) send(list any) (views []object, _ error) {
	items, err := convert[[]sendInput](list)
	if err != nil {
		return nil, invalid("invalid input: %v", err)
	}
	convos := make([]*convo, len(items))
	for i, item := range items {
		if convos[i], err = c.joined(c.account, item.ConvoID); err != nil {
			return nil, err
		}
		if item.Message.ReplyTo != nil && convos[i].replyTarget(item.Message) == nil {
			return nil, badRequest("ReplyTargetNotFound", "the conversation has no such message")
		}
	}
	for i, item := range items {
		views = append(views, c.messageView(c.deliver(convos[i], c.account, item.Message)))
	}
	return views, nil
}

func (c *call) getMessages() (any, error) {
	messages, cursor := page(c, c.convo.messages, descending, func(m *message) string { return m.ID })
	return pageOutput("messages", each(messages, func(m *message) object { return c.messageView(m) }), cursor), nil
}

func (c *call) messageView(m *message) object {
	if m.leaver != nil {
		return object{
			"$type":  "chat.bsky.convo.defs#systemMessageView",
			"id":     m.ID,
			"rev":    m.ID,
			"sentAt": datetime(m.SentAt),
			"data":   object{"$type": "chat.bsky.convo.defs#systemMessageDataMemberLeave", "member": object{"did": m.leaver.DID}},
		}
	}
	view := object{
		"$type":  "chat.bsky.convo.defs#messageView",
		"id":     m.ID,
		"rev":    m.ID,
		"text":   m.Text,
		"sender": object{"did": m.Sender},
		"sentAt": datetime(m.SentAt),
	}
	if m.body.Facets != nil {
		view["facets"] = m.body.Facets
	}
	if embed := c.embedView(&record{author: c.find(m.Sender.String())}, m.body.Embed); embed != nil {
		view["embed"] = embed
	}
	if m.replyTo != nil {
		// Only one level is embedded.
		view["replyTo"] = c.messageView(&message{Message: m.replyTo.Message, body: m.replyTo.body})
	}
	return view
}
