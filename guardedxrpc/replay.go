package guardedxrpc

import (
	"context"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Replayed is what a policy would have made of a batch in the ledger.
type Replayed struct {
	Batch      string            `json:"batch"`
	Account    syntax.DID        `json:"account"`
	Sealed     time.Time         `json:"sealed"`
	Items      int               `json:"items"`      // how many it has
	WasRefused bool              `json:"wasRefused"` // when it was sealed
	Results    []batchctx.Result `json:"results"`
	// Prospects says what the policy would have done with each item, and Were in
	// which state the seal left it. Both are nil for the owner's own edits and undos.
	Prospects []Prospect         `json:"prospects"`
	Were      []ledgerfile.State `json:"were"`

	_ struct{}
}

// Violations returns the violations for which the policy would have refused.
func (r Replayed) Violations() []batchctx.Violation { return ledger.Violations(r.Results) }

// Replay runs the guards in opts over every batch of the ledger in opts, oldest
// first, to show what a policy would refuse or hold before it is adopted. It stops at
// visit's first error and returns that.
//
// Each batch is judged against the ledger as it really stood, whatever the
// policy made of earlier ones. Replay records nothing and uses no network: what
// needs the platform is in a Result's Undecided.
func Replay(ctx context.Context, visit func(Replayed) error, opts ...Option) error {
	return ReplaySince(ctx, time.Time{}, visit, opts...)
}

// ReplaySince is [Replay] for the batches sealed at or after since. The guards
// still see all that came before, so it reads the whole ledger.
func ReplaySince(ctx context.Context, since time.Time, visit func(Replayed) error, opts ...Option) error {
	e, err := newConfig(opts).engine(lookup.Platform{})
	if err != nil {
		return err
	}
	offline := e.Finder()
	scratch := sqlite.Temporary()
	defer scratch.Close()
	return e.Ledger.Replay(ctx, scratch, since, func(tx *ledger.Tx, b *ledger.Batch) error {
		writes := b.Views(b.All())
		found := e.Policy.Gather(ctx, offline, b.Account, writes, b.All(), 0)
		results, _, err := e.Policy.Run(tx, policy.Check{Batch: b, Writes: writes, Due: b.All(), Sealing: true, Findings: found})
		if err != nil {
			return err
		}
		r := Replayed{
			Batch: b.ID, Account: b.Account, Sealed: b.Sealed, Items: len(b.Items),
			WasRefused: b.State(0, b.Sealed) == ledger.Refused,
			Results:    results,
		}
		if b.Undo || b.Replaces != "" {
			return visit(r)
		}
		instead, err := e.ProspectsInstead(tx, b, writes, results)
		if err != nil {
			return err
		}
		r.Prospects = prospects(instead, results)
		for i := range b.Items {
			r.Were = append(r.Were, ledgerfile.State(b.State(i, b.Sealed)))
		}
		return visit(r)
	})
}
