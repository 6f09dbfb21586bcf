package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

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
	chat := &Service{Host: f.platform.Host, Proxy: ChatProxy}
	s, err := f.session(ctx)
	if denialOf(err).unserved() {
		return chat, nil // The host is the chat service itself.
	}
	for _, service := range s.Doc.Service {
		if strings.HasSuffix(service.ID, "#atproto_pds") {
			chat.Host = strings.TrimSuffix(service.Endpoint, "/")
		}
	}
	return chat, err
}

type member struct {
	profileView
	Kind union `json:"kind"`
}

type union struct {
	Type string `json:"$type"`
}

// left reports whether m is listed only for having once been in the group.
func (m member) left() bool { return strings.HasSuffix(m.Kind.Type, "#pastGroupConvoMember") }

// deleted goes by the handle that the chat service gives an account that is gone.
func (m member) deleted() bool { return m.Handle == "missing.invalid" }

// members returns everyone else in a conversation.
func (f Findings) members(convo string) ([]member, error) {
	return f.finder.members.get(f.account.String() + " " + convo)
}

// FetchMembers looks up who is in a conversation of account's.
func (f *Finder) FetchMembers(ctx context.Context, account syntax.DID, convo string) error {
	_, err := reuse(f, &f.members, &f.recent().members, account.String()+" "+convo, func() ([]member, bool, error) {
		members, direct, err := f.everyMember(ctx, convo)
		if err != nil {
			return nil, false, fmt.Errorf("finding who is in conversation %q: %w", convo, err)
		}
		// Anyone may join or leave a group before the next call.
		return slices.DeleteFunc(members, func(m member) bool { return m.DID == account || m.left() }), direct, nil
	})
	return err
}

func (f *Finder) everyMember(ctx context.Context, convo string) (members []member, direct bool, err error) {
	view, err := f.askChat(ctx, "getConvo", url.Values{"convoId": {convo}})
	members, kind := view.Convo.Members, view.Convo.Kind.Type
	switch {
	case err != nil:
		return nil, false, err
	case len(members) == 0:
		return nil, false, errors.New("getConvo: the answer lists no members")
	case kind == "" || strings.HasSuffix(kind, "#directConvo"):
		return members, true, nil
	}
	// A group's view lists only some of its members.
	err = f.pages(ctx, "getConvoMembers", convo, func(page chatAnswer) bool {
		members = append(members, page.Members...)
		return true
	})
	return members, false, err
}

// A chatAnswer is what is read of any answer of the chat service.
type chatAnswer struct {
	Convo struct {
		Members []member         `json:"members"`
		Kind    union            `json:"kind"`
		Last    operation.Result `json:"lastMessage"`
	} `json:"convo"`

	Cursor   string    `json:"cursor"`
	Members  []member  `json:"members"`
	Messages []Message `json:"messages"` // newest first
}

func (f *Finder) askChat(ctx context.Context, method syntax.NSID, params url.Values) (chatAnswer, error) {
	chat, err := f.Chat(ctx)
	if err != nil {
		return chatAnswer{}, err
	}
	return get[chatAnswer](ctx, f, query{method: "chat.bsky.convo." + method, params: params, private: chat})
}

func (f *Finder) pages(ctx context.Context, method syntax.NSID, convo string, visit func(chatAnswer) (more bool)) error {
	params := url.Values{"convoId": {convo}, "limit": {"100"}}
	for range maxPages {
		page, err := f.askChat(ctx, method, params)
		if err != nil || !visit(page) || page.Cursor == "" {
			return err
		}
		params.Set("cursor", page.Cursor)
	}
	return fmt.Errorf("%s: there are more than the limit of %d pages", method, maxPages)
}

// A Message is one as it is sent, or as the chat service shows it.
type Message struct {
	operation.Result
	Sender member           `json:"sender"`
	Text   *string          `json:"text"` // nil once it is deleted
	Facets []jsontext.Value `json:"facets"`
	// A view holds the whole message that is answered, with its ID as "id".
	ReplyTo struct {
		MessageID string `json:"messageId"`
		ID        string `json:"id"`
	} `json:"replyTo"`
	Embed *struct {
		Record struct {
			URI string `json:"uri"`
		} `json:"record"`
	} `json:"embed"`
}

func (m Message) text() string { return *cmp.Or(m.Text, new("")) }

// Shows reports whether m could be the message that was sent as record.
func (m Message) Shows(record []byte) bool {
	var sent Message
	return json.Unmarshal(record, &sent) == nil && m.Text != nil && reflect.DeepEqual(sent.Text, m.Text) &&
		len(sent.Facets) == len(m.Facets) && reflect.DeepEqual(sent.Embed, m.Embed) &&
		sent.ReplyTo.MessageID == cmp.Or(m.ReplyTo.ID, m.ReplyTo.MessageID)
}

// LatestMessage returns the ID and the time of the message that a conversation
// ends with now. Both are "" if it has none.
func (f *Finder) LatestMessage(ctx context.Context, convo string) (operation.Result, error) {
	view, err := f.askChat(ctx, "getConvo", url.Values{"convoId": {convo}})
	if err != nil {
		err = fmt.Errorf("finding where conversation %q stands: %w", convo, err)
	}
	return operation.Result{ID: view.Convo.Last.ID, SentAt: view.Convo.Last.SentAt}, err
}

// MessagesAfter returns everyone's messages after one, oldest first. If that message
// is gone, the search ends at the time that it was sent.
func (f *Finder) MessagesAfter(ctx context.Context, convo string, after operation.Result) (found []Message, _ error) {
	since, _ := syntax.ParseDatetimeTime(after.SentAt) // With no time, every message counts.
	var badTime error
	err := f.pages(ctx, "getMessages", convo, func(page chatAnswer) bool {
		for _, m := range page.Messages {
			var at time.Time
			if at, badTime = syntax.ParseDatetimeTime(m.SentAt); badTime != nil || m.ID == after.ID || at.Before(since) {
				return false
			}
			found = append(found, m)
		}
		return true
	})
	slices.Reverse(found)
	return found, cmp.Or(err, badTime)
}

// GatherForRules looks up what only house rules ask: who has some handles, and the
// latest messages of some conversations.
func (f *Finder) GatherForRules(ctx context.Context, handles []syntax.Handle, convos []string) {
	var wg sync.WaitGroup
	for _, handle := range handles {
		wg.Go(func() { _, _ = f.Resolve(ctx, handle) })
	}
	each(convos, func(convo string) {
		_, _ = f.lines.ask(convo, func() ([]Message, error) {
			page, err := f.askChat(ctx, "getMessages", url.Values{"convoId": {convo}, "limit": {"100"}})
			return page.Messages, err
		})
	})
	wg.Wait()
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
		if line.Sender.DID != f.account && line.text() != "" {
			texts = append(texts, line.text())
		}
	}
	var sent Message
	_ = json.Unmarshal(w.Record, &sent) // What is not a message answers none in particular.
	if sent.ReplyTo.MessageID == "" {
		return texts, nil
	}
	i := slices.IndexFunc(lines, func(line Message) bool { return line.ID == sent.ReplyTo.MessageID })
	if i < 0 {
		return nil, fmt.Errorf("the message that it answers is not among the conversation's latest %d", len(lines))
	}
	return append(texts, lines[i].text()), nil
}
