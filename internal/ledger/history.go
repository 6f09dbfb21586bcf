package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"
)

// This file has the reading and the copying of a whole ledger.

const entriesPerPage = 256

// BytesPerImport is how much one transaction should take of entries from elsewhere.
const BytesPerImport = 16 << 20

// ErrRewriting is the error for long work that a compact, erase or repair got in
// the way of.
var ErrRewriting = errors.New("a compact, erase or repair changed the ledger meanwhile; try again when it has ended")

// A Reader reads a ledger's entries in order, a page in each transaction. It fails
// with [ErrRewriting] rather than mix entries from before and after a rewrite.
type Reader struct {
	store    *Store
	seq      int64 // of the last entry read
	rewrites int64 // -1 until it has read
}

// Reader returns a reader at the start of the ledger.
func (s *Store) Reader() *Reader { return &Reader{store: s, rewrites: -1} }

// Rewind takes r back to the start.
func (r *Reader) Rewind() { r.seq = 0 }

func (r *Reader) nextPage(tx *Tx, _ *Entry) ([]*Entry, error) {
	if r.rewrites >= 0 && r.rewrites != tx.head.rewrites {
		return nil, ErrRewriting
	}
	r.rewrites = tx.head.rewrites
	page, err := tx.entries(`seq > $1 ORDER BY seq LIMIT $2`, r.seq, entriesPerPage)
	if len(page) > 0 {
		r.seq = page[len(page)-1].seq
	}
	return page, err
}

// rest yields the entries that r has not read, as far as the ledger then reaches.
func (r *Reader) rest(ctx context.Context) iter.Seq2[*Entry, error] {
	return pagedViews(ctx, r.store, entriesPerPage, nil, r.nextPage)
}

// Visit visits the entries that r has not read. No transaction is open during a visit.
func (r *Reader) Visit(ctx context.Context, visit func(*Entry) error) error {
	return each(r.rest(ctx), visit)
}

// Entries visits every entry in order.
func (s *Store) Entries(ctx context.Context, visit func(*Entry) error) error {
	return s.Reader().Visit(ctx, visit)
}

// EntriesSince visits, in order, the entries that were recorded at or after since. It reads
// none from before the first of those.
func (s *Store) EntriesSince(ctx context.Context, since time.Time, visit func(*Entry) error) (err error) {
	r := s.Reader()
	r.seq, err = Query(ctx, s, func(tx *Tx) (int64, error) {
		// With MIN(seq), a planner would walk the table from its start and not use guard_entries_at.
		return value[int64](tx, `SELECT COALESCE(MIN(seq - 1), $2) FROM guard_entries WHERE at >= $1`, since, tx.LastSeq())
	})
	if err != nil {
		return err
	}
	return r.Visit(ctx, func(e *Entry) error {
		if e.At.Before(since) { // A clock was put back.
			return nil
		}
		return visit(e)
	})
}

// SkipsAndLints visits, oldest first, the skip and lint entries that were recorded at or
// after since. No transaction is open during a visit.
func (s *Store) SkipsAndLints(ctx context.Context, since time.Time, visit func(*Entry) error) error {
	return each(pagedViews(ctx, s, entriesPerPage, &Entry{At: since}, func(tx *Tx, last *Entry) ([]*Entry, error) {
		return tx.entries(`at >= $1 AND (at > $1 OR seq > $2) AND type IN ('skip', 'lint') ORDER BY at, seq LIMIT $3`, last.At, last.seq, entriesPerPage)
	}), visit)
}

// Import appends, in one transaction, entries that were recorded elsewhere, each with its
// own time. One that was read from a ledger also keeps its number and its bytes.
func (s *Store) Import(ctx context.Context, entries []*Entry) error {
	return s.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		tx.importAll(entries)
		return nil
	})
}

func (tx *Tx) importAll(entries []*Entry) {
	tx.imports = true
	for _, e := range entries {
		tx.appended = append(tx.appended, new(*e))
	}
}

// inSteps calls write with as many stored entries at a time as one transaction should take.
func inSteps(entries iter.Seq2[*Entry, error], write func([]*Entry) error) error {
	var step []*Entry
	size := 0
	for e, err := range entries {
		if err != nil {
			return err
		}
		step = append(step, e)
		// A decoded entry takes about a kilobyte, however short it is.
		if size += max(len(e.body), 1<<10); size < BytesPerImport {
			continue
		}
		if err := write(step); err != nil {
			return err
		}
		step, size = nil, 0
	}
	return write(step)
}

// CopyFrom gives s the entries and the blobs of src that it lacks, marks it as a
// copy, and returns how many entries it added, also with an error. s must be empty
// or hold only the first entries of src.
func (s *Store) CopyFrom(ctx context.Context, src *Store) (added int64, _ error) {
	r := src.Reader()
	lastSeq, err := s.startsLike(ctx, r)
	if err != nil {
		return 0, err
	}
	if path := s.db.Path(); path != "" && path == src.db.Path() {
		return 0, nil // Marking the ledger itself as a copy would void its approvals.
	}
	r.seq = lastSeq
	err = inSteps(r.rest(ctx), func(step []*Entry) error {
		// A blob is kept before its seal is, so this leaves no draft without its image.
		if err := s.copyBlobs(ctx, src); err != nil {
			return err
		}
		err := s.transact(ctx, WriteSync, nil, func(tx *Tx) error {
			if tx.head.lastSeq != lastSeq {
				return errors.New("something else is writing to the destination")
			}
			tx.queue(`UPDATE guard_ledger SET is_copy = 1`) // With no entries too, as 0.2 left its copies unmarked.
			tx.importAll(step)
			return nil
		})
		if err == nil && len(step) > 0 {
			added, lastSeq = added+int64(len(step)), step[len(step)-1].seq
		}
		return err
	})
	if err != nil {
		return added, err
	}
	notes, err := Query(ctx, src, func(tx *Tx) ([]Row, error) { return tx.query(notesSQL) })
	if err != nil {
		return added, err
	}
	if err := s.setNotes(ctx, notes...); err != nil {
		return added, err
	}
	return added, s.named(s.db.Checkpoint(ctx))
}

// startsLike checks that s holds only the first entries of src, and returns the number of its last.
func (s *Store) startsLike(ctx context.Context, src *Reader) (lastSeq int64, err error) {
	next, stop := iter.Pull2(src.rest(ctx))
	defer stop()
	err = s.Entries(ctx, func(have *Entry) error {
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
	return lastSeq, err
}

// Replay visits each seal and attachment from since on, with a view of the ledger as it
// stood just before. It builds those views in scratch, which must be empty.
func (s *Store) Replay(ctx context.Context, scratch *Store, since time.Time, visit func(*Tx, *Entry) error) error {
	var earlier []*Entry
	return s.Entries(ctx, func(e *Entry) error {
		isReplayed := (e.Type == TypeSeal || e.Type == TypeAttach) && !e.At.Before(since)
		if isReplayed || len(earlier) == entriesPerPage {
			if err := scratch.Import(ctx, earlier); err != nil {
				return err
			}
			earlier = nil
		}
		earlier = append(earlier, e)
		if !isReplayed {
			return nil
		}
		return scratch.View(ctx, func(tx *Tx) error {
			unstored := *e
			tx.Now, unstored.seq = e.At, 0
			return visit(tx, &unstored)
		})
	})
}
