package mcptools

import (
	"context"
	"net/http"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup"
)

type convoView struct {
	ID          string        `json:"id"`
	Members     []profileView `json:"members"`
	LastMessage messageView   `json:"lastMessage"`
}

type messageView struct {
	Text   string      `json:"text"`
	SentAt string      `json:"sentAt"`
	Sender profileView `json:"sender"` // only its DID; unset for the service's own notes
}

// listConversations gives the latest message of each conversation.
func (s *Server) listConversations(ctx context.Context, params map[string]any) (entries []entry, next string, err error) {
	var page struct {
		Cursor string      `json:"cursor"`
		Convos []convoView `json:"convos"`
	}
	err = s.askChat(ctx, "chat.bsky.convo.listConvos", params, &page)
	for _, c := range page.Convos {
		entries = append(entries, s.messageEntries(c, c.LastMessage)...)
	}
	return entries, page.Cursor, err
}

// conversation returns the latest messages of one conversation, oldest first.
func (s *Server) conversation(ctx context.Context, id string) ([]entry, error) {
	var out struct {
		Convo    convoView     `json:"convo"`
		Messages []messageView `json:"messages"`
	}
	if err := s.askChat(ctx, "chat.bsky.convo.getConvo", map[string]any{"convoId": id}, &out); err != nil {
		return nil, err
	}
	err := s.askChat(ctx, "chat.bsky.convo.getMessages", map[string]any{"convoId": id, "limit": maxListed}, &out)
	entries := s.messageEntries(out.Convo, out.Messages...)
	slices.Reverse(entries)
	return entries, err
}

// messageEntries takes messages newest first. A message counts as answered from
// the moment that the account has had the last word.
func (s *Server) messageEntries(c convoView, messages ...messageView) (entries []entry) {
	answered := false
	for _, m := range messages {
		if m.Sender.DID == "" {
			continue
		}
		if i := slices.IndexFunc(c.Members, func(p profileView) bool { return p.DID == m.Sender.DID }); i >= 0 {
			m.Sender = c.Members[i]
		}
		e := s.entryBy(m.Sender, m.Text)
		answered = answered || e.Author.Self
		e.Convo, e.At, e.Answered = c.ID, m.SentAt, answered
		entries = append(entries, e)
	}
	return entries
}

func (s *Server) askChat(ctx context.Context, method syntax.NSID, params map[string]any, out any) error {
	chat := *s.Client
	chat.Headers = http.Header{lookup.ProxyHeader: {lookup.ChatProxy}}
	return chat.Get(ctx, method, params, out)
}
