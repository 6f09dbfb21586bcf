package mockpds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const groupLimit = 1000

type convo struct {
	id          string
	members     []*Account // past ones too; more than two make a group, which the first owns
	createdAt   time.Time
	rev         string
	messages    []message           // oldest first
	readThrough map[*Account]string // a message ID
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
	input object
}

func byID(m message) string { return m.ID }

func (v *convo) isGroup() bool { return len(v.members) > 2 }

// has reports whether a is a member who has not left.
func (v *convo) has(a *Account) bool { return a.convos[v.id] != nil }

// Convo returns the ID of the account's conversation with one other account,
// starting it if need be. With several others it starts a new group, for which
// getConvo lists only two members and getConvoMembers lists all.
func (a *Account) Convo(others ...*Account) string {
	defer a.server.lock()()
	return must(a.convoWith(others...)).id
}

func (a *Account) convoWith(others ...*Account) (*convo, error) {
	members := []*Account{a}
	for _, other := range others {
		if !slices.Contains(members, other) {
			members = append(members, other)
		}
	}
	if len(members) < 2 {
		return nil, invalid("a conversation needs another member")
	}
	if v := a.direct[members[1]]; v != nil && len(members) == 2 {
		return v, nil
	}
	id := a.server.nextTID().String()
	v := &convo{id: id, members: members, createdAt: a.server.stamp(), rev: id, readThrough: map[*Account]string{}}
	a.server.convos[id] = v
	for _, member := range members {
		member.convos[id] = v
	}
	if !v.isGroup() {
		a.direct[members[1]], members[1].direct[a] = v, v
	}
	return v, nil
}

// joined returns a conversation that a is a member of.
func (a *Account) joined(id string) (*convo, error) {
	if a.convos[id] == nil {
		return nil, badRequest("InvalidConvo", "no such conversation")
	}
	return a.convos[id], nil
}

// Leave takes the account out of a group conversation, which it did not start.
// getConvo and getConvoMembers go on listing it, with the kind pastGroupConvoMember.
func (a *Account) Leave(convoID string) {
	defer a.server.lock()()
	if v := must(a.joined(convoID)); !v.isGroup() || v.members[0] == a {
		panic(fmt.Sprintf("mockpds: %s can leave only a group that another account started", a.Handle))
	}
	delete(a.convos, convoID)
}

func (c *call) getConvo() (any, error) { return object{"convo": c.convoView(c.convo)}, nil }

func (c *call) getConvoForMembers() (_ any, err error) {
	var other *Account
	for _, did := range c.Query["members"] {
		switch a := c.find(did); {
		case a == nil:
			return nil, badRequest("RecipientNotFound", "no account %s", did)
		case a == c.account || a == other:
		case other != nil:
			return nil, invalid("this method is for conversations of two")
		default:
			other = a
		}
	}
	if c.convo, err = c.account.convoWith(cmp.Or(other, c.account)); err != nil {
		return nil, err
	}
	return c.getConvo()
}

// listConvos takes every conversation to be accepted and unlocked.
func (c *call) listConvos() (any, error) {
	allows := func(filter, value string) bool { return cmp.Or(c.text(filter), value) == value }
	var convos []*convo
	for _, v := range c.account.convos {
		kind := map[bool]string{false: "direct", true: "group"}[v.isGroup()]
		if allows("kind", kind) && allows("status", "accepted") && allows("lockStatus", "unlocked") &&
			(c.text("readState") != "unread" || v.unread(c.account) > 0) {
			convos = append(convos, v)
		}
	}
	slices.SortFunc(convos, func(v, w *convo) int { return strings.Compare(v.rev, w.rev) })
	return page(c, "convos", convos, descending, func(v *convo) string { return v.rev }, c.convoView), nil
}

func (c *call) updateRead() (any, error) {
	c.convo.readThrough[c.account] = cmp.Or(c.text("messageId"), c.convo.rev)
	return c.getConvo()
}

func (v *convo) unread(a *Account) int {
	read, found := search(v.messages, byID, v.readThrough[a])
	if found {
		read++
	}
	return len(v.messages) - read
}

func (c *call) convoView(v *convo) object {
	kind, shown := object{"$type": "chat.bsky.convo.defs#directConvo"}, v.members
	if v.isGroup() {
		// A group's view lists the viewer, whoever has left, and one other member.
		left := slices.DeleteFunc(slices.Clone(v.members), v.has)
		others := slices.DeleteFunc(slices.Clone(v.members), func(a *Account) bool { return a == c.account || !v.has(a) })
		shown = slices.Concat([]*Account{c.account}, others[:min(1, len(others))], left)
		kind = object{
			"$type":       "chat.bsky.convo.defs#groupConvo",
			"name":        "Group " + v.id,
			"createdAt":   datetime(v.createdAt),
			"lockStatus":  "unlocked",
			"memberCount": len(v.members) - len(left),
			"memberLimit": max(groupLimit, len(v.members)),
		}
	}
	view := object{"id": v.id, "rev": v.rev, "kind": kind, "muted": false, "status": "accepted", "unreadCount": v.unread(c.account)}
	if len(v.messages) > 0 {
		view["lastMessage"] = c.messageView(v.messages[len(v.messages)-1])
	}
	return view.with("members", each(shown, func(a *Account) object { return c.memberView(v, a) }))
}

func (c *call) getConvoMembers() (any, error) {
	place := func(a *Account) string { return fmt.Sprintf("%06d", slices.Index(c.convo.members, a)) }
	return page(c, "members", c.convo.members, ascending, place, func(a *Account) object { return c.memberView(c.convo, a) }), nil
}

func (c *call) memberView(v *convo, a *Account) object {
	kind := object{"$type": "chat.bsky.actor.defs#groupConvoMember", "role": "standard"}
	switch {
	case !v.isGroup():
		kind = object{"$type": "chat.bsky.actor.defs#directConvoMember"}
	case !v.has(a):
		kind = object{"$type": "chat.bsky.actor.defs#pastGroupConvoMember"}
	case a == v.members[0]:
		kind["role"] = "owner"
	}
	return c.profile(a).with("kind", kind)
}

// Message stores a direct message from the account to another.
func (a *Account) Message(to *Account, text string) Message {
	defer a.server.lock()()
	return a.deliver(must(a.convoWith(to)), object{"text": text}).Message
}

// Messages returns the messages of a conversation, oldest first.
func (s *Server) Messages(convoID string) (messages []Message) {
	defer s.lock()()
	for _, m := range cmp.Or(s.convos[convoID], &convo{}).messages {
		messages = append(messages, m.Message)
	}
	return messages
}

func (a *Account) deliver(v *convo, input object) message {
	v.rev = a.server.nextTID().String()
	m := message{Message{ID: v.rev, ConvoID: v.id, Sender: a.DID, Text: input.text("text"), SentAt: a.server.stamp()}, input}
	v.messages, v.readThrough[a] = append(v.messages, m), m.ID
	return m
}

func (c *call) sendMessage() (any, error) {
	views, err := c.send(c.input)
	if err != nil {
		return nil, err
	}
	return views[0], nil
}

func (c *call) sendMessageBatch() (any, error) {
	views, err := c.send(c.input.children("items")...)
	return object{"items": views}, err
}

// send delivers all of the items or none, and returns their views.
func (c *call) send(items ...object) ([]object, error) {
	for _, item := range items {
		v, err := c.account.joined(item.text("convoId"))
		if err != nil {
			return nil, err
		}
		if _, found := search(v.messages, byID, item.text("message.replyTo.messageId")); !found && item.child("message.replyTo") != nil {
			return nil, badRequest("ReplyTargetNotFound", "the conversation has no such message")
		}
	}
	return each(items, func(item object) object {
		return c.messageView(c.account.deliver(c.convos[item.text("convoId")], item.child("message")))
	}), nil
}

func (c *call) getMessages() (any, error) {
	return page(c, "messages", c.convo.messages, descending, byID, c.messageView), nil
}

// messageView embeds the message that m replies to, but not the one before that.
func (c *call) messageView(m message) object {
	view, messages := c.loneMessageView(m), c.convos[m.ConvoID].messages
	if i, found := search(messages, byID, m.input.text("replyTo.messageId")); found {
		view["replyTo"] = c.loneMessageView(messages[i])
	}
	return view
}

func (c *call) loneMessageView(m message) object {
	return object{
		"$type":  "chat.bsky.convo.defs#messageView",
		"id":     m.ID,
		"rev":    m.ID,
		"text":   m.Text,
		"sender": object{"did": m.Sender},
		"sentAt": datetime(m.SentAt),
	}.with("facets", m.input["facets"]).with("embed", c.embedView(&record{author: c.find(m.Sender.String())}, m.input.child("embed")))
}
