package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	// ChatProxy is the Atproto-Proxy that reaches Bluesky's chat service.
	ChatProxy = "did:web:api.bsky.chat#bsky_chat"
	// maxPages, of 100 each, stops a server whose cursor never ends.
	maxPages = 100
)

// Chat returns where the account's chat calls go: its own PDS, which is not
// always the host that it logged in to.
func (f *Finder) Chat(ctx context.Context) (*Service, error) {
	if f.platform.Chat != nil {
		return f.platform.Chat, nil
	}
	s, err := f.Session(ctx)
	if d, ok := errors.AsType[*Denial](err); ok && d.unserved() {
		s.PDS, err = f.platform.Host, nil // The host is the chat service itself.
	}
	return &Service{Host: s.PDS, Proxy: ChatProxy}, err
}

type member struct {
	profileView
	Kind struct {
		Type string `json:"$type"`
	} `json:"kind"`
}

// left reports whether m is listed only for having once been in the group.
func (m member) left() bool { return strings.HasSuffix(m.Kind.Type, "#pastGroupConvoMember") }

// deleted goes by the handle that the chat service gives an account that is gone.
func (m member) deleted() bool { return m.Handle == "missing.invalid" }

func didsOf(members []member) (dids []syntax.DID) {
	for _, m := range members {
		dids = append(dids, m.DID)
	}
	slices.Sort(dids)
	return slices.Compact(dids)
}

// Members returns everyone in a conversation but account.
func (f *Finder) Members(ctx context.Context, account syntax.DID, convo string) ([]syntax.DID, error) {
	members, err := f.members.ask(convo, func() ([]member, error) {
		return f.cache.members.reuse(f, account.String()+" "+convo, func() ([]member, bool, error) {
			members, direct, err := f.everyMember(ctx, convo)
			if err != nil {
				return nil, false, fmt.Errorf("finding who is in conversation %q: %w", convo, err)
			}
			// Anyone may join or leave a group before the next call.
			return slices.DeleteFunc(members, func(m member) bool { return m.DID == account || m.left() }), direct, nil
		})
	})
	return didsOf(members), err
}

func (f *Finder) everyMember(ctx context.Context, convo string) (members []member, direct bool, err error) {
	chat, err := f.Chat(ctx)
	if err != nil {
		return nil, false, err
	}
	out, err := get[struct {
		Convo struct {
			Members []member `json:"members"`
			Kind    struct {
				Type string `json:"$type"`
			} `json:"kind"`
		} `json:"convo"`
	}](ctx, f, Query{Method: "chat.bsky.convo.getConvo", Params: url.Values{"convoId": {convo}}, Private: chat})
	members, kind := out.Convo.Members, out.Convo.Kind.Type
	switch {
	case err != nil:
		return nil, false, err
	case len(members) == 0:
		return nil, false, errors.New("getConvo: the answer lists no members")
	case kind == "" || strings.HasSuffix(kind, "#directConvo"):
		return members, true, nil
	}
	// A group's view lists only some of its members.
	err = f.pages(ctx, "chat.bsky.convo.getConvoMembers", convo, func(p page) (bool, error) {
		members = append(members, p.Members...)
		return true, nil
	})
	return members, false, err
}

type page struct {
	Cursor   string           `json:"cursor"`
	Members  []member         `json:"members"`
	Messages []jsontext.Value `json:"messages"` // newest first
}

func (f *Finder) pages(ctx context.Context, method syntax.NSID, convo string, visit func(page) (more bool, err error)) error {
	chat, err := f.Chat(ctx)
	if err != nil {
		return err
	}
	params := url.Values{"convoId": {convo}, "limit": {"100"}}
	for range maxPages {
		p, err := get[page](ctx, f, Query{Method: method, Params: params, Private: chat})
		if err != nil {
			return err
		}
		if more, err := visit(p); !more || p.Cursor == "" {
			return err
		}
		params.Set("cursor", p.Cursor)
	}
	return fmt.Errorf("%s: there are more than the limit of %d pages", method.Name(), maxPages)
}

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
