package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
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
