package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A batch can be sealed while a post that it points at is too new for the AppView.
// Its draft then has the post's URI and no CID, and is completed when it is sent.

// awaitsOnlyIndex reports whether all that keeps checks from passing is something
// that the AppView has yet to show.
func awaitsOnlyIndex(checks []batchctx.Result) bool {
	return !slices.ContainsFunc(checks, func(r batchctx.Result) bool {
		return !r.Observed && slices.ContainsFunc(r.Undecided, func(u batchctx.Undecided) bool { return !errors.Is(u, batchctx.ErrNotYet) })
	})
}

// withCIDs returns b with the drafts of items completed, as far as their posts can be
// seen by now. It is for the guards to say what comes of the rest.
func withCIDs(ctx context.Context, f *lookup.Finder, b *ledger.Batch, items []int) (*ledger.Batch, error) {
	targets := make([][]lookup.Target, len(items))
	for n, i := range items {
		if it := &b.Items[i]; !it.MayBeStored() {
			targets[n] = targetsWithoutCID(b.View(i, it.Op))
		}
	}
	f.Fetch(ctx, slices.Concat(targets...))
	b = b.Clone()
	for n, i := range items {
		for _, target := range targets[n] {
			if post, err := f.Record(ctx, target); err != nil {
				return nil, Unavailable(err)
			} else if post != nil {
				b.Items[i].Op = b.Items[i].Pinned(post)
			}
		}
	}
	return b, nil
}

func targetsWithoutCID(w batchctx.Write) (targets []lookup.Target) {
	for _, uri := range operation.Unpinned(w) {
		targets = append(targets, lookup.Target{URI: uri, Fresh: w.Kind == batchctx.KindRepost})
	}
	return targets
}

// checkCIDs stops a write whose post came into view after the write was made. The
// guards would pass it, and it lacks that post's CID.
func checkCIDs(w batchctx.Write, found lookup.Findings) error {
	for _, ref := range []batchctx.Ref{w.Parent, w.Quote, w.Subject} {
		if post, _ := found.Post(ref.URI); post != nil && ref.CID == "" && !w.Whole {
			return Unavailable(fmt.Errorf("%s has only just appeared; resume the batch", ref.URI))
		}
	}
	return nil
}
