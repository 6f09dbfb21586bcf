package engine

import (
	"context"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// undoAtOnce is how many deletes share a batch, and so how often an undo reports
// its progress. They leave one by one: a PDS fails a whole applyWrites if one of
// its records is gone, but accepts a deleteRecord of nothing.
const undoAtOnce = 20

// Undo deletes what ListUndo lists for scope. It takes a scope and not a list, so
// that no caller can have anything else deleted under the mark of an undo.
func (e *Engine) Undo(ctx context.Context, c Client, account syntax.DID, scope ledgerfile.UndoScope, by string, progress func(done, total int)) (ledgerfile.UndoList, error) {
	if strings.TrimSpace(by) == "" {
		return ledgerfile.UndoList{}, Refuse("", ruleUndo, "who undoes must not be blank")
	}
	list, err := e.ListUndo(ctx, account, scope)
	var left []*ledgerfile.UndoItem
	for i := range list.Items {
		if it := &list.Items[i]; it.Result == ledgerfile.UndoToDelete {
			left = append(left, it)
		}
	}
	total := len(left)
	for err == nil && len(left) > 0 {
		progress(list.Count(ledgerfile.UndoDeleted), total)
		var seal *journal.Entry
		if err = e.locked(ctx, func(tx *journal.Tx) (err error) {
			seal, err = e.sealUndo(tx, e.Ledger.NewID(), account, by, left)
			return err
		}); err != nil {
			break
		}
		var r ledgerfile.Receipt
		r, err = e.Resume(ctx, c, account, seal.Batch)
		for i, it := range r.Items {
			if it.State == ledgerfile.Sent {
				left[i].Result = ledgerfile.UndoDeleted
			}
		}
		left = left[len(seal.Drafts):]
	}
	if total > 0 {
		progress(list.Count(ledgerfile.UndoDeleted), total)
	}
	return list, err
}

// sealUndo records, as approved, a batch that deletes the first few of items: as
// many as the write limits have room for. The guards run when it is sent.
func (s *Settings) sealUndo(tx *journal.Tx, id string, account syntax.DID, by string, items []*ledgerfile.UndoItem) (*journal.Entry, error) {
	var drafts []journal.Draft
	points := 0
	for _, it := range items[:min(len(items), undoAtOnce)] {
		op := operation.Op{Action: operation.Delete, Collection: it.URI.Collection().String(), RKey: it.URI.RecordKey().String()}
		if points += op.Points(); points > min(s.Hourly, s.Daily) {
			break
		}
		if until := s.fitsAt(tx, account, points); until.After(tx.Now) && drafts == nil {
			return nil, &HeldError{Batch: it.Batch, Points: points, Until: until}
		} else if until.After(tx.Now) {
			break
		}
		drafts = append(drafts, journal.Draft{Op: op})
	}
	seal, err := s.newSeal(journal.Entry{Batch: id, At: tx.Now, Account: account, Drafts: drafts, Undo: true}, true)
	if err != nil {
		return nil, err
	}
	seal.Approval = true
	tx.Append(*seal)
	tx.Append(journal.Entry{Type: journal.TypeApprove, Batch: id, Items: journal.NewBatch(seal).All(), By: by})
	return seal, nil
}
