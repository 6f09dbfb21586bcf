package journal

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/tidwall/btree"
)

const day = 24 * time.Hour

// errStale says that the index in this process no longer fits the ledger, and
// must be loaded or built afresh.
var errStale = errors.New("the ledger or its index changed during the call; try again")

// An index is what the rows up to mark mean. Its tables are a checkpoint, which
// is read a page at a time, under an overlay of what later rows have changed.
type index struct {
	store Store
	mark  Mark
	row   Ref // the one that is being applied

	base    checkpoint
	overlay btree.Map[string, change]
	saver   *saver

	// These hold texts, so they are not stored in the index but read from their
	// rows when they are needed.
	batches        cache[string, *Batch]
	claims         cache[string, *Claim]
	verdictEntries cache[Ref, *Entry]
	// uncommitted holds, by place, rows that the store cannot yet be asked for.
	uncommitted map[int64][]byte

	// These belong to the call in progress.
	ctx    context.Context
	source Source
	unlock func() // frees the store's lock, if it is held, before long work

	err error // the first failure, after which the index is of no use
}

func newIndex(ctx context.Context, store Store, s *saver) *index {
	return &index{store: store, saver: s, uncommitted: map[int64][]byte{}, ctx: ctx, source: store, unlock: func() {}}
}

func (x *index) fail(err error) {
	if x.err == nil {
		x.err = err
	}
}

// rowNumber counts from 1. As the last part of a key, it keeps the order of rows.
func (x *index) rowNumber() int64 { return x.mark.Rows + 1 }

// read applies the next row.
func (x *index) read(row Row) error {
	e, err := Decode(row.Data)
	if err != nil {
		// Whoever mends the row may change those before it too.
		x.fail(x.store.Unreadable(x.rowNumber(), row.Data, err))
		return x.err
	}
	return x.advance(row, e)
}

// advance applies the next row, which decodes as e.
func (x *index) advance(row Row, e *Entry) error {
	if e != nil {
		x.row = row.Ref()
		x.apply(e)
		x.mark.Last = x.row
	}
	x.mark.Rows, x.mark.End = x.mark.Rows+1, row.End
	return x.err
}

// entry reads the row that a table refers to. It returns nil on failure.
func (x *index) entry(ref Ref) *Entry {
	row, ok := x.uncommitted[ref.At]
	if !ok && x.err == nil {
		var err error
		row, err = x.source.Row(x.ctx, ref)
		x.fail(err)
	}
	if x.err == nil && !Matches(ref, row) {
		// The row was edited or damaged. Reading the whole ledger shows which.
		x.saver.distrust(x.base)
		x.fail(errStale)
	}
	if x.err != nil {
		return nil
	}
	e, err := Decode(row)
	x.fail(err)
	return e
}

// entries yields the number and the entry of each row that t lists for an ID.
func (x *index) entries(t table[Ref], id string) iter.Seq2[int64, *Entry] {
	return func(yield func(int64, *Entry) bool) {
		prefix := name(id)
		for k, ref := range t.ascend(x, under(prefix)) {
			if e := x.entry(ref); e == nil || !yield(k[len(prefix):].number(), e) {
				return
			}
		}
	}
}
