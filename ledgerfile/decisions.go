package ledgerfile

import (
	"context"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A Decision is the owner's rejection or edit of a draft.
type Decision struct {
	At     time.Time     `json:"at"`
	Status Status        `json:"status"` // StatusRejected or StatusEdited
	Batch  string        `json:"batch"`
	Item   int           `json:"item"` // from 0
	Kind   batchctx.Kind `json:"kind"`
	Target string        `json:"target,omitempty"` // the post or conversation that it answers

	Draft  string `json:"draft,omitempty"` // the agent's text
	Final  string `json:"final,omitempty"` // the owner's, if it was edited
	Reason string `json:"reason,omitempty"`
	Left   bool   `json:"left,omitempty"` // the agent is not to answer Target again

	_ struct{}
}

// Decisions returns, newest first, up to limit of the latest rejections and edits of the
// account's drafts. A since that is not zero leaves out those before it.
func (l *Ledger) Decisions(ctx context.Context, account syntax.DID, since time.Time, limit int) (all []Decision, err error) {
	limit = max(limit, 0)
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		// Some rejections are not the owner's, so it may take more than limit of them.
		for n := limit; ; n *= 2 {
			batches, err := tx.RejectedBatches(account, since, n)
			if err != nil {
				return err
			}
			var rejections int
			if all, rejections, err = decisionsIn(tx, batches, since); err != nil || len(all) >= limit || rejections < n {
				return err
			}
		}
	})
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b Decision) int { return b.At.Compare(a.At) })
	return all[:min(len(all), limit)], err
}

// decisionsIn also counts the rejected items, whether or not it lists them.
func decisionsIn(tx *ledger.Tx, batches []*ledger.Batch, since time.Time) (all []Decision, rejections int, _ error) {
	for _, b := range batches {
		for i := range b.Items {
			if made := b.Items[i].Decision; made.Type != ledger.TypeReject || made.At.Before(since) {
				continue
			}
			rejections++
			d, ok, err := decisionOn(tx, b, i)
			if err != nil {
				return nil, 0, err
			}
			if ok {
				all = append(all, d)
			}
		}
	}
	return all, rejections, nil
}

// decisionOn returns the decision on a rejected item, if it is the owner's word on a draft of the agent's.
func decisionOn(tx *ledger.Tx, b *ledger.Batch, i int) (d Decision, ok bool, err error) {
	it := &b.Items[i]
	w, made := it.Read(b.Account), it.Decision
	if b.Undo || b.By != "" || b.IsGate(i) || it.Erased || made.By == ledger.ByAgent {
		return d, false, nil
	}
	d = Decision{At: made.At, Status: StatusRejected, Batch: b.ID, Item: i, Kind: w.Kind, Target: b.Target(i), Draft: w.Text, Reason: made.Reason}
	edit, n, err := tx.EditOf(b, i)
	if err != nil {
		return d, false, err
	}
	if edit != nil {
		d.Status, d.Final, d.Reason = StatusEdited, edit.Items[n].Read(b.Account).Text, made.EditReason()
		return d, d.Final != d.Draft, nil // The rest of a thread moves with an edit, unchanged.
	}
	leave, err := tx.LatestLeave(b.Account, d.Target)
	d.Left = leave != nil && !leave.At.Before(made.At)
	return d, true, err
}
