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
// It is for when those items are first held or, if they never are, first claimed. by is who
// asked, and setsPin says that the items are known to decide the pinned post.
func overtake(tx *ledger.Tx, b *ledger.Batch, items []int, by string, setsPin bool) error {
	for _, i := range items {
		later := &b.Items[i]
		waiting, err := tx.WaitingChanges(later.ChangedURI(b.Account))
		if err != nil {
			return err
		}
		for _, c := range waiting {
			cameTogether := c.Batch.ID == b.ID && !later.IsAttached
			if !cameTogether && overtakes(later.Draft, c.Draft, setsPin) {
				tx.Append(overtaken(c, by))
			}
		}
	}
	return nil
}

func neverHeldOrClaimed(b *ledger.Batch, items []int) []int {
	return slices.DeleteFunc(slices.Clone(items), func(i int) bool { return b.WasHeld(i) || b.Items[i].Claim != "" })
}

// overtakes reports whether a put or delete takes the place of an earlier one at its address.
func overtakes(later, earlier ledger.Draft, setsPin bool) bool {
	switch {
	case !later.SendAt.IsZero():
		return false
	case later.Action == operation.Delete:
		return true
	case !earlier.SendAt.IsZero(): // It is meant for its time, whatever is there by then.
		return false
	}
	// A pin that waits is applied to the profile as it then stands, so it and another put can both go.
	return later.Pin == earlier.Pin || setsPin
}

func overtaken(c ledger.Change, by string) ledger.Entry {
	return ledger.Entry{Type: ledger.TypeReject, Batch: c.Batch.ID, Items: []int{c.Index}, By: by, Reason: "a later write to the same record took its place"}
}

// buildOnDraft prepares a request for a record whose waiting put the agent may have read. If
// its swapRecord is that put's CID, which the PDS never had, it takes the put's swapRecord. A
// repeat takes that of its own draft. If the put awaits the owner because its agent asked, the
// reason is returned, since the request may hold the same words.
func (e *Engine) buildOnDraft(ctx context.Context, w *write) (ask string, _ error) {
	r := &w.Request
	if r.Route != operation.PutRecord && r.Route != operation.DeleteRecord {
		return "", nil
	}
	uri := r.Ops[0].ChangedURI(w.account)
	return ledger.Query(ctx, e.Ledger, func(tx *ledger.Tx) (string, error) {
		waiting, err := tx.WaitingChanges(uri)
		if len(waiting) == 0 {
			return "", err
		}
		n := slices.IndexFunc(waiting, func(c ledger.Change) bool {
			return c.Key == w.keys[0] && !c.HasFailed() || isCID(r.SwapRecord, futureResult(c.Batch, c.Index).CID)
		})
		if n >= 0 && r.SwapRecord.Kind() == '"' {
			r.SwapRecord, w.isBuiltOnDraft = waiting[n].Swap, true
			if r.Route == operation.DeleteRecord && r.SwapRecord.Kind() == 'n' {
				r.SwapRecord = nil // A delete cannot ask that nothing be there.
			}
		}
		shown, err := tx.ShownPut(uri)
		if shown == nil || r.Route != operation.PutRecord || shown.Batch.State(shown.Index, tx.Now) != ledger.AwaitingApproval {
			return "", err
		}
		return shown.Ask, nil
	})
}

func isCID(swap jsontext.Value, cid string) bool { return string(swap) == `"`+cid+`"` }
