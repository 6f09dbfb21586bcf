// Package engine takes a write through its life: seal, match, check, claim,
// attempt and settle. docs/contributing.md explains those words.
//
// The package knows nothing of HTTP. It reaches the outside in two ways: it asks
// the platform through a [lookup.Platform], and it sends a write through the
// Deliver function of a [Call].
//
// Deciding is kept apart from doing. Only the methods of [Engine] wait for the
// network, the disk or time. Everything else is a function from the ledger's
// state and what has been found out so far, to the entries to append and the next
// step to take. The loop that joins the two is in write.go.
package engine

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/picture"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// Settings are what a client's options chose.
type Settings struct {
	Policy        *policy.Policy
	Choice        policy.Choice // what made Policy of the default
	Live          *policy.Live  // if set, it tightens a batch's recorded policy
	Hourly, Daily int           // write points
	// SealedPolicy makes a batch's recorded policy the base for Choice.
	SealedPolicy bool
	// Remote is set if the agent is in another process. guardedxrpc.RemoteAgent
	// says what that changes.
	Remote  bool
	Retries int
	// Backoff returns the wait before retry n, counting from 0.
	Backoff func(n int) time.Duration
	Log     *slog.Logger
}

// An Engine serves one call of a guarded client. It is cheap to make: all that
// outlasts the call is in the ledger and the cache.
type Engine struct {
	*Settings
	Ledger    *ledger.Store
	Platform  lookup.Platform // the zero Platform makes every check offline
	Cache     *lookup.Cache
	KeptRules *sync.Map // the IDs of the house rules that this client has given the ledger
	// Credentials, if set, returns the client's tokens and password.
	Credentials func(context.Context) []string

	files  map[string]picture.Picture // of the batch that this call sealed, by CID
	finder *lookup.Finder             // with what this call has asked so far
}

// Finder returns a way to make lookups that has asked nothing yet.
func (e *Engine) Finder() *lookup.Finder { return lookup.New(e.Platform, e.Cache, e.Ledger.Now()) }

// usePolicy changes the policy for this call alone. It copies the settings, which
// the client's other calls share.
func (e *Engine) usePolicy(p *policy.Policy) {
	own := *e.Settings
	own.Policy = p
	e.Settings = &own
}

// locked runs fn with the ledger locked, and returns fn's error once what it
// appended is durable. So a refusal is recorded just as a pass is.
func (e *Engine) locked(ctx context.Context, fn func(*ledger.Tx) error) error {
	return e.lockedWith(ctx, ledger.Options{}, fn)
}

func (e *Engine) lockedWith(ctx context.Context, o ledger.Options, fn func(*ledger.Tx) error) error {
	var verdict error
	err := e.Ledger.UpdateWith(ctx, o, func(tx *ledger.Tx) error {
		verdict = fn(tx)
		return nil
	})
	if err != nil {
		return Unavailable(err)
	}
	return verdict
}
