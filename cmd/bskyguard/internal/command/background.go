package command

import (
	"context"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
)

// The owner is waiting at a prompt, and can decide without a login.
const backgroundLogin = 10 * time.Second

// background returns the source of what drafts answer. It logs in if it can, at
// most once, and otherwise reads what is public.
func (a *app) background(ctx context.Context) *preview.Source {
	return &preview.Source{Client: sync.OnceValues(func() (*atclient.APIClient, error) {
		if _, err := a.credentials(); err != nil {
			return publicClient()
		}
		ctx, cancel := context.WithTimeout(ctx, backgroundLogin)
		defer cancel()
		c, err := a.connect(ctx)
		if err != nil {
			a.warn("going on without a login: %v", err)
			return publicClient()
		}
		return c, nil
	})}
}
