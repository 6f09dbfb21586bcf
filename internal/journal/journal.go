// Package journal is the ledger's engine: the entries, the states derived from
// them, and the critical section in which a write is checked and claimed.
//
// Nothing but the rows is stored. A Journal folds them into an index of what
// can still matter to a send, and finds anything older by reading them again.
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
// fields. It is safe for concurrent use.
type Journal struct {
	store Store
	ids   *syntax.TIDClock
	clock atomic.Pointer[func() time.Time]

	turn   chan struct{} // a mutex whose wait honours a context
	index  *index
	closed bool
}

// Open reads store's rows and returns its journal. On failure it closes store.
func Open(ctx context.Context, store Store) (*Journal, error) {
	j := New(store)
	if err := j.Update(ctx, func(*Tx) error { return nil }); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return j, nil
}

// New returns store's journal without reading it yet.
func New(store Store) *Journal {
	j := &Journal{store: store, ids: syntax.NewTIDClock(rand.UintN(1024)), turn: make(chan struct{}, 1)}
	j.SetClock(nil)
	j.index = newIndex(j.Now)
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

// Update runs fn with the ledger locked and up to date. If fn returns nil,
// what it appended is durable when Update returns nil.
func (j *Journal) Update(ctx context.Context, fn func(*Tx) error) error {
	if err := j.lock(ctx); err != nil {
		return err
	}
	defer j.unlock()
	if j.closed {
		return errors.New("the ledger is closed")
	}
	return j.store.Update(ctx, j.index, func() ([][]byte, error) {
		tx := &Tx{Now: j.Now(), ctx: ctx, store: j.store, index: j.index}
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
	err = j.Update(ctx, func(tx *Tx) error {
		if b, err = tx.Batch(id); err == nil {
			b = b.Clone()
		}
		return err
	})
	return b, err
}

// Close waits for an Update in progress and closes the store.
func (j *Journal) Close() error {
	if err := j.lock(context.Background()); err != nil {
		return err
	}
	defer j.unlock()
	if j.closed {
		return nil
	}
	j.closed = true
	return j.store.Close()
}

// Opened returns an error for a nil or zero Journal.
func (j *Journal) Opened() error {
	if j == nil || j.store == nil {
		return errors.New("the ledger was never opened; use ledgerfile.Open or ledgerfile.Memory")
	}
	return nil
}

func (j *Journal) lock(ctx context.Context) error {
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
	return fmt.Errorf("waiting for the ledger: %w", ctx.Err())
}

func (j *Journal) unlock() { <-j.turn }
