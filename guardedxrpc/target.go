package guardedxrpc

import (
	"context"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// parseTarget returns the AT-URI, by DID, of the record that an AT-URI or a
// bsky.app post URL names.
func parseTarget(ctx context.Context, f *lookup.Finder, target string) (syntax.ATURI, error) {
	raw := strings.TrimSpace(target)
	if u, err := url.Parse(raw); err == nil && strings.TrimPrefix(strings.ToLower(u.Host), "www.") == "bsky.app" {
		if path := strings.Split(strings.Trim(u.Path, "/"), "/"); len(path) == 4 && path[0] == "profile" && path[2] == "post" {
			raw = "at://" + path[1] + "/" + operation.Posts + "/" + path[3]
		}
	}
	uri, err := syntax.ParseATURI(raw)
	if err != nil || uri.RecordKey() == "" {
		return "", badInputf("the target %.300q is neither the AT-URI of a record nor a bsky.app post URL", target)
	}
	did, err := parseAccount(ctx, f, uri.Authority().String())
	return syntax.ATURI("at://" + did.String() + "/" + uri.Path()), err
}

// parseAccount returns the DID that a DID or a handle names.
func parseAccount(ctx context.Context, f *lookup.Finder, account string) (syntax.DID, error) {
	id, err := syntax.ParseAtIdentifier(strings.TrimPrefix(strings.TrimSpace(account), "@"))
	if err != nil {
		return "", badInputf("the account %.300q is neither a DID nor a handle", account)
	}
	if did, err := id.AsDID(); err == nil {
		return did, nil
	}
	did, err := f.Resolve(ctx, syntax.Handle(id.String()))
	if err == nil && did == "" {
		err = badInputf("the handle %s does not resolve", id)
	}
	return did, err
}
