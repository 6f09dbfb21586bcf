package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	chatProxy = "did:web:api.bsky.chat#bsky_chat"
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
	return &Service{Host: s.PDS, Proxy: chatProxy}, err
}

type member struct {
	DID syntax.DID `json:"did"`
}

// Members returns everyone in a conversation but account.
func (f *Finder) Members(ctx context.Context, account syntax.DID, convo string) ([]syntax.DID, error) {
	return f.members.ask(convo, func() ([]syntax.DID, error) {
		return f.cache.members.reuse(f, account.String()+" "+convo, func() (others []syntax.DID, keep bool, err error) {
			members, err := f.everyMember(ctx, convo)
			if err != nil {
				return nil, false, fmt.Errorf("finding who is in conversation %q: %w", convo, err)
			}
			for _, m := range members {
				if m.DID != account {
					others = append(others, m.DID)
				}
			}
			slices.Sort(others)
			return slices.Compact(others), true, nil
		})
	})
}

func (f *Finder) everyMember(ctx context.Context, convo string) ([]member, error) {
	chat, err := f.Chat(ctx)
	if err != nil {
		return nil, err
	}
	out, err := get[struct {
		Convo struct {
			Members []member `json:"members"`
			Kind    struct {
				Type string `json:"$type"`
			} `json:"kind"`
		} `json:"convo"`
	}](ctx, f, query{"chat.bsky.convo.getConvo", url.Values{"convoId": {convo}}, chat})
	members, kind := out.Convo.Members, out.Convo.Kind.Type
	switch {
	case err != nil:
		return nil, err
	case len(members) == 0:
		return nil, errors.New("getConvo: the answer lists no members")
	case kind == "" || strings.HasSuffix(kind, "#directConvo"):
		return members, nil
	}
	// A group's view lists only some of its members.
	err = f.pages(ctx, "chat.bsky.convo.getConvoMembers", convo, func(p page) (bool, error) {
		members = append(members, p.Members...)
		return true, nil
	})
	return members, err
}

// A Message is one that the account sent.
type Message struct {
	operation.Result
	View jsontext.Value
}

// Messages returns what account sent to a conversation at or after since,
// oldest first.
func (f *Finder) Messages(ctx context.Context, account syntax.DID, convo string, since time.Time) (found []Message, err error) {
	err = f.pages(ctx, "chat.bsky.convo.getMessages", convo, func(p page) (bool, error) {
		for _, view := range p.Messages {
			var m struct {
				operation.Result
				Sender member `json:"sender"`
			}
			if err := json.Unmarshal(view, &m); err != nil {
				return false, err
			}
			at, err := syntax.ParseDatetimeTime(m.SentAt)
			if err != nil || at.Before(since.Truncate(time.Millisecond)) {
				return false, err
			}
			if m.Sender.DID == account {
				found = append(found, Message{m.Result, view})
			}
		}
		return true, nil
	})
	slices.Reverse(found)
	return found, err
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
		p, err := get[page](ctx, f, query{method, params, chat})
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
