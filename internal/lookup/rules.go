package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A chatLine is what a house rule reads of a message.
type chatLine struct {
	ID     string `json:"id"`
	Text   string `json:"text"`
	Sender member `json:"sender"`
}

// GatherForRules looks up what only house rules ask: who has some handles, and the
// latest messages of some conversations.
func (f *Finder) GatherForRules(ctx context.Context, handles []syntax.Handle, convos []string) {
	var wg sync.WaitGroup
	wg.Go(func() { each(handles, func(h syntax.Handle) { _, _ = f.Resolve(ctx, h) }) })
	each(convos, func(convo string) {
		_, _ = f.lines.ask(convo, func() ([]chatLine, error) {
			chat, err := f.Chat(ctx)
			if err != nil {
				return nil, err
			}
			params := url.Values{"convoId": {convo}, "limit": {"100"}}
			out, err := get[struct {
				Messages []chatLine `json:"messages"`
			}](ctx, f, Query{Method: "chat.bsky.convo.getMessages", Params: params, Private: chat})
			return out.Messages, err
		})
	})
	wg.Wait()
}

// Resolved returns the account that has a handle. One that nobody has is an error,
// since a rule about it could not do what its author meant.
func (f Findings) Resolved(handle syntax.Handle) (syntax.DID, error) {
	did, err := f.finder.handles.get(handle.Normalize())
	if err == nil && did == "" {
		err = errors.New("nobody has that handle")
	}
	return did, f.about("@"+handle.String(), err)
}

// AnsweredMessages returns the texts that the message w answers: the others' latest
// run of messages, and the one that its replyTo names.
func (f Findings) AnsweredMessages(w batchctx.Write) (texts []string, _ error) {
	lines, err := f.finder.lines.get(w.Convo) // newest first
	if err != nil {
		return nil, f.about(fmt.Sprintf("the messages of conversation %q", w.Convo), err)
	}
	for _, line := range lines {
		if line.Sender.DID == f.account && texts != nil {
			break
		}
		if line.Sender.DID != f.account && line.Text != "" {
			texts = append(texts, line.Text)
		}
	}
	var message struct {
		ReplyTo struct {
			ID string `json:"messageId"`
		} `json:"replyTo"`
	}
	if json.Unmarshal(w.Record, &message) != nil || message.ReplyTo.ID == "" {
		return texts, nil
	}
	i := slices.IndexFunc(lines, func(line chatLine) bool { return line.ID == message.ReplyTo.ID })
	if i < 0 {
		return nil, fmt.Errorf("the message that it answers is not among the conversation's latest %d", len(lines))
	}
	return append(texts, lines[i].Text), nil
}

// Profile returns the account's profile as it is stored now, or nil if it has none.
func (f *Finder) Profile(ctx context.Context, account syntax.DID) (*batchctx.Fetched, error) {
	return f.Record(ctx, Target{URI: profileOf(account), Fresh: true})
}
