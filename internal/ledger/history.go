package ledger

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"
)

const (
	entriesPerPage = 256
	// An import commits after this many entries or bytes, whichever comes first.
	entriesPerImport = 32 << 10
	bytesPerImport   = 16 << 20
)

// ErrRewriting is the error for long work that a compact, erase or repair got in
// the way of.
var ErrRewriting = errors.New("a compact, erase or repair changed the ledger meanwhile; try again when it has ended")

// A Reader reads a ledger's entries in order, a page in each transaction. It fails
// with [ErrRewriting] rather than mix entries from before and after a rewrite.
type Reader struct {
	ledger   *Store
	seq      int64 // of the last entry read
	rewrites int64
	started  bool
}

// Reader returns a reader at the start of the ledger.
func (j *Store) Reader() *Reader { return &Reader{ledger: j} }

// Rewind returns a second reader at the start of the same ledger.
func (r *Reader) Rewind() *Reader {
	return &Reader{ledger: r.ledger, rewrites: r.rewrites, started: r.started}
}

func (r *Reader) nextPage(tx *Tx) ([]*Entry, error) {
	if r.started && r.rewrites != tx.head.rewrites {
		return nil, ErrRewriting
	}
	r.started, r.rewrites = true, tx.head.rewrites
	page, err := tx.entries(`seq > $1 ORDER BY seq LIMIT $2`, r.seq, entriesPerPage)
	if len(page) > 0 {
		r.seq = page[len(page)-1].seq
	}
	return page, err
}

// Rest yields the entries that r has not read, as far as the ledger then reaches.
// No transaction is open while the caller has one.
func (r *Reader) Rest(ctx context.Context) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for {
			page, err := ask(ctx, r.ledger, r.nextPage)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, e := range page {
				if !yield(e, nil) {
					return
				}
			}
			if len(page) < entriesPerPage {
				return
			}
		}
	}
}

// Visit is [Reader.Rest] with a function, and stops at its first error.
func (r *Reader) Visit(ctx context.Context, visit func(*Entry) error) error {
	for e, err := range r.Rest(ctx) {
		if err != nil {
			return err
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// Entries visits every entry in order.
func (j *Store) Entries(ctx context.Context, visit func(*Entry) error) error {
	return j.Reader().Visit(ctx, visit)
}

// Rows visits the JSON of every entry in order.
func (j *Store) Rows(ctx context.Context, visit func(body []byte) error) error {
	return j.Entries(ctx, func(e *Entry) error { return visit([]byte(e.body)) })
}

// EntriesBetween visits, oldest first, the entries that were recorded at or after
// from and before to, and that have one of types if any is given. A zero time is no
// bound. No transaction is open during a visit.
func (j *Store) EntriesBetween(ctx context.Context, from, to time.Time, visit func(*Entry) error, types ...Type) error {
	ofType := ""
	if len(types) > 0 {
		var names []string
		for _, t := range types {
			names = append(names, "'"+string(t)+"'")
		}
		ofType = ` AND type IN (` + strings.Join(names, ", ") + `)`
	}
	if to.IsZero() {
		to = forever()
	}
	last := Entry{At: from}
	for {
		page, err := ask(ctx, j, func(tx *Tx) ([]*Entry, error) {
			return tx.entries(`at >= $1 AND (at > $1 OR seq > $2) AND at <= $3`+ofType+` ORDER BY at, seq LIMIT $4`, last.At, last.seq, to, entriesPerPage)
		})
		if err != nil || len(page) == 0 {
			return err
		}
		last = *page[len(page)-1]
		for _, e := range page {
			if e.At.Before(from) || !e.At.Before(to) {
				continue
			}
			if err := visit(e); err != nil {
				return err
			}
		}
	}
}

// Import appends entries that were recorded elsewhere, each with its own time. One
// that was read from a ledger also keeps its number and its bytes. It commits in
// steps, so after an error the ledger holds some first part of them.
func (j *Store) Import(ctx context.Context, entries iter.Seq2[*Entry, error]) error {
	return inSteps(entries, func(step []*Entry) error {
		return j.importStep(ctx, WriteSync, step)
	})
}

func (j *Store) importStep(ctx context.Context, mode Mode, entries []*Entry) error {
	return j.transact(ctx, mode, nil, func(tx *Tx) error {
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

// inSteps calls write with as many entries at a time as one transaction should hold.
func inSteps(entries iter.Seq2[*Entry, error], write func([]*Entry) error) error {
	var step []*Entry
	size := 0
	for e, err := range entries {
		if err != nil {
			return err
		}
		step = append(step, e)
		if size += e.size(); len(step) < entriesPerImport && size < bytesPerImport {
			continue
		}
		if err := write(step); err != nil {
			return err
		}
		step, size = nil, 0
	}
	return write(step)
}

// Replay visits each batch from since on as it was sealed, with a view of the ledger
// as it stood just before. It builds those views in scratch, which must be empty.
func (j *Store) Replay(ctx context.Context, scratch *Store, since time.Time, visit func(*Tx, *Batch) error) error {
	var earlier []*Entry
	return j.Entries(ctx, func(e *Entry) error {
		isReplayed := e.Type == TypeSeal && !e.At.Before(since)
		if isReplayed || len(earlier) == entriesPerImport {
			if err := scratch.importStep(ctx, WriteNoSync, earlier); err != nil {
				return err
			}
			earlier = nil
		}
		earlier = append(earlier, e)
		if !isReplayed {
			return nil
		}
		return scratch.View(ctx, func(tx *Tx) error {
			b := NewBatch(e)
			tx.Now, b.seq = e.At, 0
			return visit(tx, b)
		})
	})
}
