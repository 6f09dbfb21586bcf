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
	LeftOut int     `json:"leftOut,omitempty" jsonschema:"how many replies are not shown"`
}

// A threadView has no Post where that is deleted or blocked.
type threadView struct {
	Post    *postView    `json:"post"`
	Parent  *threadView  `json:"parent"`
	Replies []threadView `json:"replies"`
}

func (s *Server) thread(ctx context.Context, in threadInput) (out threadOutput, err error) {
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
	return out, s.mark(ctx, out.Entries)
}

// around returns a post between its ancestors and its replies.
func (s *Server) around(ctx context.Context, post string) (entries []entry, leftOut int, err error) {
	uri, err := compose.TargetURI(post)
	if err != nil {
		return nil, 0, err
	}
	var out struct {
		Thread threadView `json:"thread"`
	}
	// The second level shows which replies the account has answered.
	if err := s.Client.Get(ctx, "app.bsky.feed.getPostThread", map[string]any{"uri": uri.String(), "depth": 2, "parentHeight": maxListed}, &out); err != nil {
		return nil, 0, err
	} else if out.Thread.Post == nil {
		return nil, 0, errors.New("the post is deleted, or a block hides it")
	}

	for t, below := &out.Thread, (*threadView)(nil); t != nil && t.Post != nil; t, below = t.Parent, t {
		e := s.threadEntry(*t)
		e.Answered = e.Answered || below != nil && s.wrote(*below)
		entries = append(entries, e)
	}
	slices.Reverse(entries)
	replies := slices.DeleteFunc(out.Thread.Replies, func(t threadView) bool { return t.Post == nil })
	slices.SortStableFunc(replies, func(a, b threadView) int { return strings.Compare(a.Post.IndexedAt, b.Post.IndexedAt) })
	leftOut = max(len(replies)-maxListed, 0)
	for _, t := range replies[leftOut:] {
		entries = append(entries, s.threadEntry(t))
	}
	return entries, leftOut, nil
}

// threadEntry also counts an answer that the owner wrote in the app, of which the
// ledger knows nothing.
func (s *Server) threadEntry(t threadView) entry {
	e := s.postEntry(*t.Post)
	e.Answered = slices.ContainsFunc(t.Replies, s.wrote)
	return e
}

func (s *Server) wrote(t threadView) bool { return t.Post != nil && t.Post.Author.DID == s.account }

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
