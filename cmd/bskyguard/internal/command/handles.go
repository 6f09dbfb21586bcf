package command

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
)

const noSuchHandle = "no account has the handle "

// resolveAccount returns the DID of an account as a person typed it.
func resolveAccount(ctx context.Context, typed string) (syntax.DID, error) {
	account, err := botlist.ParseAccount(typed)
	if err != nil {
		return "", badInput("%w", err)
	}
	did, err := resolve(ctx, account)
	if did == "" && err == nil {
		return "", badInput("%s", noSuchHandle+account.String())
	}
	return did, err
}

// resolveAll asks about each account once. A handle that nobody has maps to "".
func (a *app) resolveAll(ctx context.Context, entries []botlist.Entry) (map[syntax.AtIdentifier]syntax.DID, error) {
	p := a.progress("resolving accounts")
	defer p.stop()
	var mu sync.Mutex
	dids, asked := map[syntax.AtIdentifier]syntax.DID{}, map[syntax.AtIdentifier]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxLookups)
	for _, e := range entries {
		if asked[e.Account] {
			continue
		}
		asked[e.Account] = true
		group.Go(func() error {
			did, err := resolve(ctx, e.Account)
			if err != nil {
				return fmt.Errorf("line %d: %w", e.Line, err)
			}
			p.done.Add(1)
			mu.Lock()
			defer mu.Unlock()
			dids[e.Account] = did
			return nil
		})
	}
	return dids, group.Wait()
}

// resolve returns "" and no error if the server knows no such handle.
func resolve(ctx context.Context, account syntax.AtIdentifier) (syntax.DID, error) {
	if account.IsDID() {
		return account.AsDID()
	}
	server, err := host()
	if err != nil {
		return "", fmt.Errorf("%s is a handle, and must be resolved: %w", account, err)
	}
	return resolveAt(ctx, server, account)
}

func resolveAt(ctx context.Context, server string, account syntax.AtIdentifier) (syntax.DID, error) {
	if account.IsDID() {
		return account.AsDID()
	}
	out, err := atproto.IdentityResolveHandle(ctx, publicClientAt(server), account.String())
	if e, ok := errors.AsType[*atclient.APIError](err); ok && e.StatusCode == http.StatusBadRequest {
		return "", nil
	} else if err != nil {
		return "", transient(fmt.Errorf("resolving %s: %w", account, err))
	}
	return syntax.ParseDID(out.Did)
}
