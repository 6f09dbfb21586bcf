package lookup

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Message is one that the account sent.
type Message struct {
	operation.Result
	View jsontext.Value
}

// LatestMessage returns the ID and the time of the message that a conversation
// ends with now. Both are "" if it has none.
func (f *Finder) LatestMessage(ctx context.Context, convo string) (operation.Result, error) {
	chat, err := f.Chat(ctx)
	if err != nil {
		return operation.Result{}, err
	}
	out, err := get[struct {
		Convo struct {
			Last operation.Result `json:"lastMessage"`
		} `json:"convo"`
	}](ctx, f, Query{Method: "chat.bsky.convo.getConvo", Params: url.Values{"convoId": {convo}}, Private: chat})
	if err != nil {
		err = fmt.Errorf("finding where conversation %q stands: %w", convo, err)
	}
	return operation.Result{ID: out.Convo.Last.ID, SentAt: out.Convo.Last.SentAt}, err
}

// Messages returns what account sent to a conversation after a message, oldest
// first. If that message is gone, the search ends at the time that it was sent.
func (f *Finder) Messages(ctx context.Context, account syntax.DID, convo string, after operation.Result) (found []Message, err error) {
	err = f.eachMessageAfter(ctx, convo, after, func(sender syntax.DID, m Message) {
		if sender == account {
			found = append(found, m)
		}
	})
	slices.Reverse(found)
	return found, err
}

// eachMessageAfter visits everyone's messages after one, newest first.
func (f *Finder) eachMessageAfter(ctx context.Context, convo string, after operation.Result, visit func(sender syntax.DID, m Message)) error {
	since, _ := syntax.ParseDatetimeTime(after.SentAt) // With no time, every message counts.
	return f.pages(ctx, "chat.bsky.convo.getMessages", convo, func(p page) (bool, error) {
		for _, view := range p.Messages {
			var m struct {
				operation.Result
				Sender member `json:"sender"`
			}
			if err := json.Unmarshal(view, &m); err != nil {
				return false, err
			}
			at, err := syntax.ParseDatetimeTime(m.SentAt)
			if err != nil || m.ID == after.ID || at.Before(since) {
				return false, err
			}
			visit(m.Sender.DID, Message{m.Result, view})
		}
		return true, nil
	})
}
