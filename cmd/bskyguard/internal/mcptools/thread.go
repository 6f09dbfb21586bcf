package mcptools

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/internal/compose"
)

type threadInput struct {
	URI   string `json:"uri,omitempty" jsonschema:"a post's at:// URI, or its bsky.app link"`
	Convo string `json:"convo,omitempty" jsonschema:"a conversation's ID, in place of uri"`
}

type threadOutput struct {
	Notice  string  `json:"notice"`
	Entries []entry `json:"entries"`
	LeftOut int     `json:"leftOut,omitempty"` // how many replies are not shown
}

// A threadView has no Post where that is deleted or blocked.
type threadView struct {
	Post    *postView
	Parent  *threadView
	Replies []threadView
}

func (s *Server) thread(ctx context.Context, in threadInput, _ *summary) (out threadOutput, err error) {
	switch {
	case (in.URI == "") == (in.Convo == ""):
		err = errors.New("give either uri, for a post, or convo, for a conversation")
	case in.URI != "":
		out.Entries, out.LeftOut, err = s.around(ctx, in.URI)
	default:
		out.Entries, err = s.conversation(ctx, strings.TrimSpace(in.Convo))
	}
	if err != nil {
		return out, err
	}
	out.Notice = notice
	s.look(ctx)
	return out, s.mark(ctx, out.Entries)
}

// around returns a post between its ancestors and its replies.
func (s *Server) around(ctx context.Context, post string) (entries []entry, leftOut int, err error) {
	uri, err := compose.TargetURI(post)
	if err != nil {
		return nil, 0, err
	}
	var out struct{ Thread threadView }
	if err := s.Client.Get(ctx, "app.bsky.feed.getPostThread", map[string]any{"uri": uri.String(), "depth": 1, "parentHeight": maxListed}, &out); err != nil {
		return nil, 0, err
	} else if out.Thread.Post == nil {
		return nil, 0, errors.New("the post is deleted, or a block hides it")
	}

	for t := &out.Thread; t != nil && t.Post != nil; t = t.Parent {
		entries = append(entries, s.postEntry(*t.Post))
	}
	slices.Reverse(entries)
	replies := slices.DeleteFunc(out.Thread.Replies, func(t threadView) bool { return t.Post == nil })
	slices.SortStableFunc(replies, func(a, b threadView) int { return strings.Compare(a.Post.IndexedAt, b.Post.IndexedAt) })
	leftOut = max(len(replies)-maxListed, 0)
	for _, t := range replies[leftOut:] {
		entries = append(entries, s.postEntry(*t.Post))
	}
	return entries, leftOut, nil
}

// conversation returns the latest messages of one conversation, oldest first.
func (s *Server) conversation(ctx context.Context, id string) ([]entry, error) {
	var out struct{ Convo convoView }
	if err := s.askChat(ctx, "chat.bsky.convo.getConvo", map[string]any{"convoId": id}, &out); err != nil {
		return nil, err
	}
	messages, messagesErr := s.latestMessages(ctx, id, maxListed)
	held, heldErr := s.Ledger.HeldMessages(ctx, s.account, id)
	entries := s.messageEntries(out.Convo, held, messages)
	slices.Reverse(entries)
	return entries, errors.Join(messagesErr, heldErr)
}
