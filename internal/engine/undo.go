package engine

import (
	"context"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// SealUndo records, as approved by the owner, a batch that deletes the first few of
// records: as many as the write limits have room for. The guards run when it is sent.
// source is the batch that made the first, which an error names.
func (e *Engine) SealUndo(ctx context.Context, account syntax.DID, by, source string, records []syntax.ATURI) (batchID string, count int, err error) {
	err = e.locked(ctx, func(tx *ledger.Tx) error {
		var drafts []ledger.Draft
		points := 0
		for _, uri := range records {
			op := operation.Op{Action: operation.Delete, Collection: uri.Collection().String(), RKey: uri.RecordKey().String()}
			points += op.Points()
			if points > min(e.Hourly, e.Daily) {
				break
			}
			until, err := e.fitsAt(tx, account, points)
			if err != nil {
				return err
			}
			if until.After(tx.Now) && drafts == nil {
				return &HeldError{Batch: source, Points: points, Until: until}
			}
			if until.After(tx.Now) {
				break
			}
			drafts = append(drafts, ledger.Draft{Op: op})
		}
		seal, err := e.newSeal(ledger.Entry{Batch: e.Ledger.NewID(), At: tx.Now, Account: account, Drafts: drafts, Undo: true})
		if err != nil {
			return err
		}
		seal.Approval = true
		tx.Append(*seal)
		tx.Append(ledger.Entry{Type: ledger.TypeApprove, Batch: seal.Batch, Items: ledger.NewBatch(seal).All(), By: by})
		batchID, count = seal.Batch, len(drafts)
		return nil
	})
	return batchID, count, err
}
