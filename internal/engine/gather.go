package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// facts is what the platform said about one attempt.
type facts struct {
	lookup.Findings
	attempt attempt
}

// about returns the facts for a, if there is nothing to fetch or f was fetched for
// the same items. Another sender may have taken some while the lock was released.
func (f *facts) about(a attempt) (lookup.Findings, bool) {
	if f != nil && slices.Equal(f.attempt.items(), a.items()) && (f.attempt.again == nil) == (a.again == nil) {
		return f.Findings, true
	}
	if len(a.writes) < len(a.batch.Items) {
		return lookup.Findings{}, false // The guards see the batch's other items too.
	}
	return lookup.Unneeded(a.batch.Account, a.writes, a.needs)
}

// Finder returns a way to make lookups that has asked nothing yet.
func (e *Engine) Finder() *lookup.Finder { return lookup.New(e.Platform, e.Cache, e.Ledger.Now()) }

// gather asks the platform everything that the guards will want, so that the
// ledger is never locked across the network. It does not ask again what Send has
// just asked for the seal.
func (e *Engine) gather(ctx context.Context, w *write, a attempt) (*facts, error) {
	f := e.Finder().After(w.Part.looked)
	for _, asked := range a.writes {
		if a.again == nil {
			if err := checkMentions(ctx, f, a.batch, asked); err != nil {
				return nil, err
			}
		}
	}
	// An item may be approved between here and the claim.
	writes, due := a.scope(e.Ledger.Now(), append(live, journal.AwaitingApproval)...)
	found := f.Gather(ctx, w.account, writes, due, a.needs)
	for _, asked := range a.writes {
		if err := checkPins(asked, found); err != nil {
			return nil, err
		}
	}
	return &facts{found, a}, nil
}

// gatherFor asks what p's guards will want to know about items as they were sealed.
func (e *Engine) gatherFor(ctx context.Context, f *lookup.Finder, p *policy.Policy, b *journal.Batch, writes []batchctx.Write, due []int) (lookup.Findings, error) {
	var needs batchctx.Need
	if err := e.Ledger.View(ctx, func(tx *journal.Tx) error { needs = p.Needs(tx, b); return nil }); err != nil {
		return lookup.Findings{}, Unavailable(err)
	}
	return f.Gather(ctx, b.Account, writes, due, needs), nil
}

// checkMentions refuses a mention that the request added to a sealed text and
// that points at someone other than the handle under it.
func checkMentions(ctx context.Context, f *lookup.Finder, b *journal.Batch, asked batchctx.Write) error {
	if !slices.ContainsFunc(asked.Facets, func(f batchctx.Facet) bool { return f.Mention != "" }) {
		return nil
	}
	sealed := b.View(asked.Index, b.Items[asked.Index].Op).Facets
	for _, facet := range asked.Facets {
		if facet.Mention == "" || slices.ContainsFunc(sealed, func(s batchctx.Facet) bool {
			return s.Mention == facet.Mention && s.Start == facet.Start && s.End == facet.End
		}) {
			continue
		}
		// It matched, so the text under it is "@" and a handle.
		handle := syntax.Handle(asked.Text[facet.Start+1 : facet.End])
		if did, err := f.Resolve(ctx, handle); err != nil {
			return Unavailable(err)
		} else if did.String() != facet.Mention {
			return Refuse(b.ID, RuleSeal, fmt.Sprintf("%s: %s mentions %s, who is not @%s; correct or drop the facet", asked, richtext.Name(facet), facet.Mention, handle), asked.Index)
		}
	}
	return nil
}
