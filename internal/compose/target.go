package compose

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// ParseTarget returns the AT-URI, by DID, of the record that an AT-URI or a
// bsky.app post URL names.
func ParseTarget(ctx context.Context, f *lookup.Finder, target string) (syntax.ATURI, error) {
	uri, err := TargetURI(target)
	if err != nil {
		return "", err
	}
	did, err := Account(ctx, f, uri.Authority().String())
	return syntax.ATURI("at://" + did.String() + "/" + uri.Path()), err
}

// TargetURI returns the AT-URI that an AT-URI or a bsky.app post URL stands for.
// It may name its account by handle.
func TargetURI(target string) (syntax.ATURI, error) {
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
	return uri, nil
}

// Account returns the DID that a DID or a handle names.
func Account(ctx context.Context, f *lookup.Finder, account string) (syntax.DID, error) {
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

// BadInput is the fault of whoever made an item or a request, as opposed to a
// lookup that failed.
type BadInput struct{ error }

func badInputf(format string, args ...any) error { return BadInput{fmt.Errorf(format, args...)} }

// Resolved checks that op can be read and stored, and returns it with the DID
// of each handle in its URIs: a guard is keyed by DID, and the PDS takes either.
func Resolved(ctx context.Context, f *lookup.Finder, account syntax.DID, op operation.Op) (operation.Op, error) {
	w, err := op.Check(account)
	if err != nil {
		return op, BadInput{err}
	}
	for _, ref := range operation.Refs(&w) {
		handle, err := ref.URI.Authority().AsHandle()
		if err != nil {
			continue
		}
		did, err := f.Resolve(ctx, handle)
		switch {
		case err != nil:
			return op, err
		case did != "" && op.Handles == nil:
			op.Handles = map[syntax.Handle]syntax.DID{handle: did}
		case did != "":
			op.Handles[handle] = did
		case ref != &w.Root && ref != &w.Via: // Those are copied from elsewhere, and reach nobody.
			return op, badInputf("the handle in %s does not resolve", ref.URI)
		}
	}
	return op, nil
}
