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
	body messageBody
}

type messageBody struct {
	Text   string          `json:"text"`
	Facets json.RawMessage `json:"facets"`
	Embed  *embed          `json:"embed"`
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
				messages = append(messages, m.Message)
			}
		}
	}
	return messages
}

func (s *Server) deliver(v *convo, from *Account, body messageBody) *message {
	v.rev = s.nextTID()
	m := &message{Message{ID: v.rev.String(), ConvoID: v.id, Sender: from.DID, Text: body.Text, SentAt: s.stamp()}, body}
	v.messages, v.readThrough[from] = append(v.messages, m), m.ID
	return m
}

func (s *Server) sendMessage(c *call, in sendInput) (any, error) {
	v, err := s.joined(c, in.ConvoID)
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
		if convos[i], err = s.joined(c, item.ConvoID); err != nil {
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
	v, err := s.joined(c, c.query.Get("convoId"))
	if err != nil {
		return nil, err
	}
	messages, cursor := page(c, v.messages, descending, func(m *message) string { return m.ID })
	return pageOutput("messages", each(messages, func(m *message) object { return s.messageView(c, m) }), cursor), nil
}

func (s *Server) messageView(c *call, m *message) object {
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
	if embed := s.embedView(c, s.find(m.Sender.String()), m.body.Embed); embed != nil {
		view["embed"] = embed
	}
	return view
}
