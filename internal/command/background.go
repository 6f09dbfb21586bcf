package command

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

const (
	chatService = "did:web:api.bsky.chat#bsky_chat"
	// The owner is waiting at a prompt, and can decide without.
	backgroundTimeout = 10 * time.Second
)

// background is what a draft answers or acts on, as the platform has it now.
type background struct {
	note string
	text string
}

// backgrounds returns a function that fetches a draft's background. It logs in
// only for a message, and at most once.
func (a *app) backgrounds(ctx context.Context) func(draft) *background {
	connect := sync.OnceValues(func() (*atclient.APIClient, error) {
		ctx, cancel := context.WithTimeout(ctx, backgroundTimeout)
		defer cancel()
		return a.connect(ctx)
	})
	return func(d draft) *background {
		ctx, cancel := context.WithTimeout(ctx, backgroundTimeout)
		defer cancel()
		var (
			b   *background
			err error
		)
		switch uri := syntax.ATURI(d.Target); {
		case d.Kind == batchctx.KindMessage:
			var c *atclient.APIClient
			if c, err = connect(); err == nil {
				b, err = fetchConvo(ctx, c, d.Target)
			}
		case d.sealed.Follows == nil && uri.Collection() == operation.Posts:
			defer a.progress("fetching the post").stop()
			b, err = fetchPost(ctx, uri)
		}
		if err != nil {
			return &background{note: "not fetched: " + err.Error()}
		}
		return b
	}
}

// The answers are read into structs of their own, since indigo's fail on an
// embed that they do not know.

func fetchPost(ctx context.Context, uri syntax.ATURI) (*background, error) {
	c, err := publicClient()
	if err != nil {
		return nil, err
	}
	var out struct {
		Value map[string]any `json:"value"`
	}
	params := map[string]any{"repo": uri.Authority().String(), "collection": uri.Collection().String(), "rkey": uri.RecordKey().String()}
	err = c.Get(ctx, "com.atproto.repo.getRecord", params, &out)
	if e, ok := errors.AsType[*atclient.APIError](err); ok && e.Name == "RecordNotFound" {
		return &background{note: "that post is not there"}, nil
	}
	// A struct would also take "Text", which no reader of the post is shown.
	text, _ := out.Value["text"].(string)
	return &background{text: text}, err
}

func fetchConvo(ctx context.Context, c *atclient.APIClient, id string) (*background, error) {
	var out struct {
		Convo struct {
			Members     []struct{ DID, Handle string }
			LastMessage struct {
				Text   string
				Sender struct{ DID string }
			}
		}
	}
	if err := c.WithService(chatService).Get(ctx, "chat.bsky.convo.getConvo", map[string]any{"convoId": id}, &out); err != nil {
		return nil, err
	}
	var members []string
	last := out.Convo.LastMessage
	sender := last.Sender.DID
	for _, m := range out.Convo.Members {
		members = append(members, "@"+m.Handle)
		if m.DID == sender {
			sender = "@" + m.Handle
		}
	}
	b := &background{note: "members include " + plain.List(members), text: last.Text}
	if b.text != "" {
		b.note += fmt.Sprintf("; %s wrote last", sender)
	}
	return b, nil
}
