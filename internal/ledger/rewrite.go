package ledger

import (
	"context"
	"slices"
)

// This file has all that changes or deletes an entry. Package upkeep decides which.

// A Rewriter is a transaction that may also change and delete entries.
type Rewriter struct{ *Tx }

// Rewrite calls late with each entry that r has not read, and then fn, with the
// ledger locked. So fn acts on a ledger of which its caller has seen every entry.
// Every other Reader fails from then on.
func (r *Reader) Rewrite(ctx context.Context, late func(*Entry) error, fn func(Rewriter) error) error {
	if err := r.Visit(ctx, late); err != nil {
		return err
	}
	err := r.ledger.transact(ctx, Rewrite, nil, func(tx *Tx) error {
		for {
			page, err := r.nextPage(tx)
			if err != nil {
				return err
			}
			if len(page) == 0 {
				tx.queue(`UPDATE guard_ledger SET rewrites = rewrites + 1`)
				return fn(Rewriter{tx})
			}
			for _, e := range page {
				if err := late(e); err != nil {
					return err
				}
			}
		}
	})
	if err == nil {
		r.rewrites++
	}
	return err
}

// Replace stores e, which was read from the ledger and has since lost some texts
// and their hashes. Nothing else about it may have changed.
func (w Rewriter) Replace(e *Entry) error {
	body, err := e.Encode()
	if err != nil {
		return err
	}
	e.body = string(body)
	w.queue(`UPDATE guard_entries SET checksum = $2, body = $3 WHERE seq = $1`, e.seq, e.checksum(), e.body)
	w.eraseRecords(e)
	if e.Type == TypeOutside && e.Writes[0].Erased {
		w.queue(`DELETE FROM guard_words WHERE seq = $1`, e.seq)
	}
	for n, d := range e.Drafts {
		if !d.Erased {
			continue
		}
		b, err := w.FindBatch(e.Batch)
		if b == nil {
			return err
		}
		w.queue(`UPDATE guard_batches SET request = '', fingerprint = '' WHERE seq = $1`, b.seq)
		w.queue(`UPDATE guard_items SET key = '', content = '' WHERE seal = $1 AND item = $2`, b.seq, e.ItemOf(n))
		w.queue(`DELETE FROM guard_words WHERE seq = $1 AND item = $2`, b.seq, e.ItemOf(n))
		// What is appended next must be derived from the batch as it will be.
		w.batches[e.Batch].each([]int{e.ItemOf(n)}, func(_ int, it *Item) { it.Op, it.Key = d.Op, d.Key })
	}
	for n, write := range e.Writes {
		if write.Erased {
			w.queue(`UPDATE guard_writes SET key = '', content = '', mentions = '' WHERE claim = $1 AND n = $2`, e.seq, n)
		}
	}
	return nil
}

// EntriesOf returns the entries of a batch, in order.
func (w Rewriter) EntriesOf(batchID string) ([]*Entry, error) {
	return w.entriesInOrder(`batch = $1`, batchID)
}

// EntryAt returns the entry with a number, alone in a list.
func (w Rewriter) EntryAt(seq int64) ([]*Entry, error) { return w.entries(`seq = $1`, seq) }

// Delete removes entries, which are whole batches or belong to none, and what was
// derived from them. Sent records, replies and label checks stay; see [TypeKept].
func (w Rewriter) Delete(entries []*Entry) error {
	d := newDerivation(w.Tx)
	for _, e := range entries {
		w.queue(`DELETE FROM guard_entries WHERE seq = $1`, e.seq)
		d.countRefusals(e, -1)
		if e.Type == TypeSkip {
			w.queue(`DELETE FROM guard_skips WHERE target = $1 AND seq = $2`, e.Target, e.seq)
		}
		if e.Type == TypeClaim {
			w.queue(`DELETE FROM guard_claims WHERE seq = $1`, e.seq)
			w.queue(`DELETE FROM guard_writes WHERE claim = $1`, e.seq)
		}
		if e.Type != TypeSeal {
			continue
		}
		b, err := w.Batch(e.Batch)
		if err != nil {
			return err
		}
		d.countItems(b, -1)
		w.queue(`DELETE FROM guard_targets WHERE seal = $1`, e.seq)
		w.queue(`DELETE FROM guard_batches WHERE seq = $1`, e.seq)
		w.queue(`DELETE FROM guard_items WHERE seal = $1`, e.seq)
		w.queue(`DELETE FROM guard_words WHERE seq = $1`, e.seq)
	}
	w.queue(`DELETE FROM guard_attachments WHERE NOT EXISTS (SELECT 1 FROM guard_batches WHERE seq = seal)`)
	w.queue(`DELETE FROM guard_points WHERE minute < $1`, w.Now.Add(-2*day))
	d.finish()
	return nil
}

// Clear empties the ledger.
func (j *Store) Clear(ctx context.Context) error {
	return j.transact(ctx, Rewrite, nil, func(tx *Tx) error {
		for _, table := range slices.Concat(derivedTables, []string{"guard_entries", "guard_chunks", "guard_blobs", "guard_notes", "guard_nodes"}) {
			tx.queue(`DELETE FROM ` + table)
		}
		tx.queue(`UPDATE guard_ledger SET is_copy = 0, rewrites = rewrites + 1`)
		return nil
	})
}

// Purge removes what remains in the database's storage of changed and deleted
// rows. It holds up every writer while it writes the whole ledger afresh.
func (j *Store) Purge(ctx context.Context) error { return j.named(j.db.Purge(ctx)) }
