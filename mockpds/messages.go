package mockpds

import (
	"encoding/json"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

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

type sendBatchInput struct {
	Items []sendInput `json:"items"`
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

// destination returns the conversation that a message is for, if it can be sent.
func (s *Server) destination(from *Account, in sendInput) (*convo, error) {
	v, err := s.joined(from, in.ConvoID)
	if err == nil && in.Message.ReplyTo != nil && v.replyTarget(in.Message) == nil {
		return nil, badRequest("ReplyTargetNotFound", "the conversation has no such message")
	}
	return v, err
}

func (s *Server) sendMessage(c *call, in sendInput) (any, error) {
	v, err := s.destination(c.account, in)
	if err != nil {
		return nil, err
	}
	return s.messageView(c, s.deliver(v, c.account, in.Message)), nil
}

// sendMessageBatch sends all its items or none.
func (s *Server) sendMessageBatch(c *call, in sendBatchInput) (any, error) {
	convos := make([]*convo, len(in.Items))
	for i, item := range in.Items {
		var err error
		if convos[i], err = s.destination(c.account, item); err != nil {
			return nil, err
		}
	}
	views := make([]object, len(in.Items))
	for i, item := range in.Items {
		views[i] = s.messageView(c, s.deliver(convos[i], c.account, item.Message))
	}
	return object{"items": views}, nil
}

func (s *Server) getMessages(c *call) (any, error) {
	v, err := s.joined(c.account, c.query.Get("convoId"))
	if err != nil {
		return nil, err
	}
	messages, cursor := page(c, v.messages, descending, func(m *message) string { return m.ID })
	return pageOutput("messages", each(messages, func(m *message) object { return s.messageView(c, m) }), cursor), nil
}

func (s *Server) messageView(c *call, m *message) object {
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
	if embed := s.embedView(c, &record{author: s.find(m.Sender.String())}, m.body.Embed); embed != nil {
		view["embed"] = embed
	}
	if m.replyTo != nil {
		// Only one level is embedded.
		view["replyTo"] = s.messageView(c, &message{Message: m.replyTo.Message, body: m.replyTo.body})
	}
	return view
}
