package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
)

// CopyFrom gives j the entries and the blobs of src that it lacks, marks it as a
// copy, and returns how many entries it added, also with an error. j must be empty
// or hold only the first entries of src.
func (j *Store) CopyFrom(ctx context.Context, src *Store) (added int64, _ error) {
	next, stop := iter.Pull2(src.Reader().Rest(ctx))
	defer stop()
	var lastSeq int64
	err := j.Entries(ctx, func(have *Entry) error {
		want, err, ok := next()
		switch {
		case err != nil:
			return err
		case !ok:
			return errors.New("the destination has more entries than the source; copy to an empty ledger")
		case have.seq != want.seq || have.body != want.body:
			return fmt.Errorf("the destination has a history of its own: entry %d differs; copy to an empty ledger", have.seq)
		}
		lastSeq = have.seq
		return nil
	})
	if err != nil {
		return 0, err
	}

	rest := func(yield func(*Entry, error) bool) {
		for e, err, ok := next(); ok && yield(e, err); {
			e, err, ok = next()
		}
	}
	err = inSteps(rest, func(step []*Entry) error {
		// A blob is kept before its seal is, so this leaves no draft without its image.
		if err := j.copyBlobs(ctx, src); err != nil || len(step) == 0 {
			return err
		}
		err := j.transact(ctx, WriteSync, nil, func(tx *Tx) error {
			if tx.head.lastSeq != lastSeq {
				return errors.New("something else is writing to the destination")
			}
			tx.queue(`UPDATE guard_ledger SET is_copy = 1`)
			tx.importAll(step)
			return nil
		})
		if err == nil {
			added, lastSeq = added+int64(len(step)), step[len(step)-1].seq
		}
		return err
	})
	if err != nil {
		return added, err
	}
	notes, err := ask(ctx, src, func(tx *Tx) ([]Row, error) { return tx.query(notesSQL) })
	if err != nil {
		return added, err
	}
	if err := j.setNotes(ctx, notes...); err != nil {
		return added, err
	}
	return added, j.named(j.db.Checkpoint(ctx))
}

// startUsingCopy comes before the first thing that is recorded in a copy. The
// original may have gone on to send, reject or undo whatever was unsent when it was
// copied, so each such item goes back to the owner.
func (tx *Tx) startUsingCopy() error {
	tx.queue(`UPDATE guard_ledger SET is_copy = 0`)
	return tx.AskAgainForAll()
}

// AskAgainForAll makes every item that could still go out need a new approval.
func (tx *Tx) AskAgainForAll() error {
	batches, err := tx.SendableBatches()
	for _, b := range batches {
		tx.Append(Entry{Type: TypeRestored, Batch: b.ID, Items: b.Sendable(tx.Now)})
	}
	return err
}
