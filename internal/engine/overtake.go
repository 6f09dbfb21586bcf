package engine

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// On a PDS, the last write to an address stands. A put or delete that waits could go out
// after a later one and undo it, so the later one overtakes it: it is withdrawn.

// overtake withdraws the changes that wait at the addresses which items of b put or delete.
// It is for when those items are first held or, if they never are, first claimed. by is who asked.
func overtake(tx *ledger.Tx, b *ledger.Batch, items []int, by string, isBuiltOnDraft bool) error {
	for _, i := range items {
		later := &b.Items[i]
		waiting, err := tx.WaitingChanges(later.ChangedURI(b.Account))
		if err != nil {
			return err
		}
		for _, c := range waiting {
			cameTogether := c.Batch.ID == b.ID && !later.IsAttached
			if !cameTogether && overtakes(later.Draft, c.Draft, isBuiltOnDraft) {
				tx.Append(overtaken(c, by))
			}
		}
	}
	return nil
}

// overtakes reports whether a put or delete takes the place of an earlier one at its address.
func overtakes(later, earlier ledger.Draft, isBuiltOnDraft bool) bool {
	switch {
	case !later.SendAt.IsZero():
		return false
	case later.Action == operation.Delete:
		return true
	case !earlier.SendAt.IsZero(): // It is meant for its time, whatever is there by then.
		return false
	}
	// A pin is applied to the profile as it then stands, so it and another put can both go.
	return later.Pin == earlier.Pin || isBuiltOnDraft
}

func overtaken(c ledger.Change, by string) ledger.Entry {
	return ledger.Entry{Type: ledger.TypeReject, Batch: c.Batch.ID, Items: []int{c.Index}, By: by, Reason: "a later write to the same record took its place"}
}

// swapOnDraft deals with a request whose swapRecord is the CID of a put that waits. The
// PDS never had that record, so the request takes the swapRecord of that put. A repeat of
// the request takes that of its own draft.
func (e *Engine) swapOnDraft(ctx context.Context, w *write) error {
	if w.Request.SwapRecord.Kind() != '"' {
		return nil
	}
	return e.Ledger.View(ctx, func(tx *ledger.Tx) error {
		waiting, err := tx.WaitingChanges(w.Request.Ops[0].ChangedURI(w.account))
		n := slices.IndexFunc(waiting, func(c ledger.Change) bool {
			return c.Key == w.keys[0] || isCID(w.Request.SwapRecord, futureResult(c.Batch, c.Index).CID)
		})
		if n < 0 {
			return err
		}
		w.Request.SwapRecord, w.isBuiltOnDraft = waiting[n].Swap, true
		if w.Request.Route == operation.DeleteRecord && w.Request.SwapRecord.Kind() == 'n' {
			w.Request.SwapRecord = nil // A delete cannot ask that nothing be there.
		}
		return err
	})
}

func isCID(swap jsontext.Value, cid string) bool { return string(swap) == `"`+cid+`"` }
