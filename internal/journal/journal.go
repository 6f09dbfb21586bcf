// Package journal is the ledger's engine: the entries, the states derived from
// them, and the critical section in which a write is checked and claimed.
//
// The rows are the only truth. A Journal folds them into the tables of an index
// (tables.go), and stores a checkpoint of those beside the rows, so that the next
// process reads only the rows after it. A checkpoint that does not fit the rows,
// or is damaged, is built again.
package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Journal is the underlying type of ledgerfile.Ledger, so it has no exported
// fields. That type could be compared in release 0.1, so a map or a slice must
// stay behind a pointer. It is safe for concurrent use.
type Journal struct {
	store Store
	ids   *syntax.TIDClock
	clock atomic.Pointer[func() time.Time]

	saver   *saver
	process *process

	// turn is a mutex over the fields below, whose wait honours a context.
	turn   chan struct{}
	index  *index // nil until the first call, and after a failure
	group  *group // non-nil while the store is locked
	unread *[]Row // returned by the store, and yet to be applied to the index
	seen   Mark   // the end of the rows that calls have acted on
	doubt  bool   // the index was made afresh, and may not reach as far as seen
	closed bool

	commitTime time.Duration // of the last commit that wrote
}

// Open reads store's rows and returns its journal. On failure it closes store.
func Open(ctx context.Context, store Store) (*Journal, error) {
	j := New(store)
	if err := j.View(ctx, func(*Tx) error { return nil }); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return j, nil
}

// New returns store's journal without reading it yet.
func New(store Store) *Journal {
	j := &Journal{store: store, ids: syntax.NewTIDClock(rand.UintN(1024)), turn: make(chan struct{}, 1)}
	j.process, j.unread = new(process), new([]Row)
	j.SetClock(nil)
	j.saver = &saver{store: store, every: saveAfter}
	return j
}

// SetClock sets the time of entries and expiry. Nil means time.Now.
func (j *Journal) SetClock(now func() time.Time) {
	if now == nil {
		now = time.Now
	}
	if j != nil {
		j.clock.Store(&now)
	}
}

// Now returns the time by the journal's clock.
func (j *Journal) Now() time.Time { return (*j.clock.Load())().UTC() }

// NewID returns a fresh TID, for a batch, a claim or a record.
func (j *Journal) NewID() string { return j.ids.Next().String() }

// Update runs fn once, with the ledger locked and up to date. If fn returns nil,
// what it appended is durable when Update returns nil. So is all that it read.
func (j *Journal) Update(ctx context.Context, fn func(*Tx) error) error {
	return j.call(ctx, true, func() ([][]byte, error) {
		tx := &Tx{Now: j.Now(), index: j.index}
		if err := fn(tx); err != nil {
			return nil, err
		}
		rows := make([][]byte, len(tx.entries))
		for i, e := range tx.entries {
			var err error
			if rows[i], err = e.Encode(); err != nil {
				return nil, fmt.Errorf("recording a %s entry: %w", e.Type, err)
			}
		}
		return rows, nil
	})
}

// View is Update for an fn that appends nothing. It does without the store's
// lock if nobody has written since the last call, which makes it much cheaper.
func (j *Journal) View(ctx context.Context, fn func(*Tx) error) error {
	return j.call(ctx, false, func() ([][]byte, error) {
		tx := &Tx{Now: j.Now(), index: j.index}
		if err := fn(tx); err != nil || len(tx.entries) == 0 {
			return nil, err
		}
		return nil, errors.New("a view of the ledger cannot append to it")
	})
}

// Append records entries that depend on nothing in the ledger.
func (j *Journal) Append(ctx context.Context, entries ...Entry) error {
	return j.Update(ctx, func(tx *Tx) error {
		for _, e := range entries {
			tx.Append(e)
		}
		return nil
	})
}

// Batch returns a copy of a batch as it now stands.
func (j *Journal) Batch(ctx context.Context, id string) (b *Batch, err error) {
	err = j.View(ctx, func(tx *Tx) error {
		if b, err = tx.Batch(id); err == nil {
			b = b.Clone()
		}
		return err
	})
	return b, err
}

// Close waits for an Update in progress and closes the store.
func (j *Journal) Close() error {
	if err := j.takeTurn(context.Background()); err != nil {
		return err
	}
	defer j.endTurn()
	if j.closed {
		return nil
	}
	j.closed = true
	j.commit(context.Background())
	return j.store.Close()
}

// Opened returns an error for a nil or zero Journal.
func (j *Journal) Opened() error {
	if j == nil || j.store == nil {
		return errors.New("the ledger was never opened; use ledgerfile.Open or ledgerfile.Memory")
	}
	return nil
}

func (j *Journal) takeTurn(ctx context.Context) error {
	if err := j.Opened(); err != nil {
		return err
	}
	if ctx.Err() == nil {
		select {
		case j.turn <- struct{}{}:
			return nil
		case <-ctx.Done():
		}
	}
	return waitError(ctx)
}

func waitError(ctx context.Context) error { return fmt.Errorf("waiting for the ledger: %w", ctx.Err()) }

func (j *Journal) endTurn() { <-j.turn }
