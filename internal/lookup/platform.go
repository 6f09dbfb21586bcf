// Package lookup asks the platform what the guards and the ledger need to
// know. It only reads, and leaves HTTP to package httplookup.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrOffline is the error of every lookup on the zero Platform.
var ErrOffline = errors.New("it needs the platform, and this check is offline")

// ErrUnsigned is the error of a private lookup for which there are no credentials.
var ErrUnsigned = errors.New("only an OAuth session can sign this lookup; guard its client with WrapAPI")

// A Platform is the way to ask the server that an account writes to.
type Platform struct {
	Host  string // what comes before /xrpc/
	Token string // the account's access token, or "" if its client hides it
	// Chat is where chat calls go. If it is nil, the session says.
	Chat *Service
	// Get returns the body of a successful answer. Any other answer is a
	// [*Denial].
	Get func(context.Context, Query) ([]byte, error)
}

// A Service is a host, and the service that it is to pass a request on to.
type Service struct{ Host, Proxy string }

// A Query is one read.
type Query struct {
	Method syntax.NSID
	Params url.Values
	// Private is where to ask with the account's credentials. If it is nil,
	// the Platform's Host is asked without them.
	Private *Service
	// AppView marks a query that the PDS passes on to the AppView.
	AppView bool
}

// get makes q, within the bound on concurrent lookups.
func get[T any](ctx context.Context, f *Finder, q Query) (out T, err error) {
	if f.platform.Host == "" {
		return out, ErrOffline
	}
	if err = f.slots.Acquire(ctx, 1); err == nil {
		defer f.slots.Release(1)
		var body []byte
		if body, err = f.platform.Get(ctx, q); err == nil {
			// One stranger's broken text must not spoil the answer about the others.
			err = json.Unmarshal(body, &out, jsontext.AllowInvalidUTF8(true))
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", q.Method.Name(), err)
	}
	return out, err
}
