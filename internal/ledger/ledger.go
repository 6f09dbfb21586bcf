// Package ledger is the inside of the ledger: the entries, the states that they
// come to, and the transaction in which a write is checked and claimed.
//
// The entries are the only truth. A [Batch] or a [Claim] is folded from its entries
// whenever it is read. The other tables of schema.sql say which entries a question
// needs. They are written in the same transaction as the entries, by derive.go.
//
// The same SQL runs on SQLite and on PostgreSQL, behind [Database].
package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const day = 24 * time.Hour

// A Store is an open ledger. It is safe for concurrent use, and an idle one in
// a file runs no goroutine.
type Store struct {
	db    Database
	ids   *syntax.TIDClock
	clock atomic.Pointer[func() time.Time]

	// writing is a mutex whose wait honours a context. It makes the writers of
	// one process queue in order, and not at the database.
	writing         chan struct{}
	closed          atomic.Bool
	unrecordedPause atomic.Pointer[Pause]
	process         *process
	readOnly        error // why it refuses writes, if it does
}

// New returns the ledger in db, without reading it.
func New(db Database) *Store {
	j := &Store{db: db, ids: syntax.NewTIDClock(rand.UintN(1024)), writing: make(chan struct{}, 1), process: new(process)}
	j.SetClock(nil)
	return j
}

// Open is New, and checks that db can be read. On failure it closes db.
func Open(ctx context.Context, db Database) (*Store, error) {
	j := New(db)
	if err := j.View(ctx, func(*Tx) error { return nil }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return j, nil
}

// SetClock sets the time of entries and expiry. Nil means time.Now.
func (j *Store) SetClock(now func() time.Time) {
	if now == nil {
		now = time.Now
	}
	if j != nil {
		j.clock.Store(&now)
	}
}

// RefuseWrites makes every later write fail with why. Call it before j is shared.
func (j *Store) RefuseWrites(why error) { j.readOnly = why }

// Now returns the time by the ledger's clock.
func (j *Store) Now() time.Time { return (*j.clock.Load())().UTC() }

// NewID returns a fresh TID, for a batch, a claim or a record.
func (j *Store) NewID() string { return j.ids.Next().String() }

// Options tune one transaction.
type Options struct {
	// NoSync returns without waiting for the disk. It is for entries whose loss
	// in a power cut only leaves an item unknown.
	NoSync bool
	// Ahead asks the questions that the transaction is likely to ask, and gets
	// empty answers. A remote database is sent them all in one round trip.
	Ahead func(*Tx)
}

// Update runs fn once, with the ledger locked against every other writer. If fn
// returns nil, what it appended is durable when Update returns nil.
func (j *Store) Update(ctx context.Context, fn func(*Tx) error) error {
	return j.UpdateWith(ctx, Options{}, fn)
}

// UpdateWith is Update with options.
func (j *Store) UpdateWith(ctx context.Context, o Options, fn func(*Tx) error) error {
	mode := WriteSync
	if o.NoSync {
		mode = WriteNoSync
	}
	// A copy, and a pause that could not be recorded, need entries that fn must see.
	for {
		var isCopy bool
		var pause *Pause
		err := j.transact(ctx, mode, o.Ahead, func(tx *Tx) error {
			isCopy, pause = tx.head.isCopy, j.waitingPause()
			if pause != nil {
				tx.Append(Entry{Type: TypePause, By: pause.By, Reason: pause.Reason})
			}
			switch {
			case isCopy:
				return tx.startUsingCopy()
			case pause != nil:
				return nil
			}
			return fn(tx)
		})
		if err != nil || !isCopy && pause == nil {
			return err
		}
		if err := j.forgetWaitingPause(pause); err != nil {
			return err
		}
	}
}

// View runs fn on a snapshot of the ledger. It takes no lock, and may not append.
func (j *Store) View(ctx context.Context, fn func(*Tx) error) error {
	return j.transact(ctx, Read, nil, fn)
}

// Append records entries that depend on nothing in the ledger.
func (j *Store) Append(ctx context.Context, entries ...Entry) error {
	return j.Update(ctx, func(tx *Tx) error {
		for _, e := range entries {
			tx.Append(e)
		}
		return nil
	})
}

// ask returns the answer to one question.
func ask[T any](ctx context.Context, j *Store, question func(*Tx) (T, error)) (answer T, err error) {
	err = j.View(ctx, func(tx *Tx) error {
		answer, err = question(tx)
		return err
	})
	return answer, err
}

// transact runs fn in a transaction, and commits what it appended or queued.
func (j *Store) transact(ctx context.Context, mode Mode, ahead func(*Tx), fn func(*Tx) error) error {
	if err := j.Opened(); err != nil {
		return err
	}
	if mode != Read && j.readOnly != nil {
		return j.readOnly
	}
	if mode != Read {
		select {
		case j.writing <- struct{}{}:
			defer func() { <-j.writing }()
		case <-ctx.Done():
		}
	}
	tx, err := j.begin(ctx, mode, ahead)
	if err != nil {
		return err
	}
	defer tx.db.Rollback(ctx)

	err = fn(tx)
	switch {
	case tx.readErr != nil:
		return tx.readErr
	case err != nil, len(tx.appended) == 0 && len(tx.queued) == 0:
		return err
	case mode == Read:
		return errors.New("a view of the ledger cannot append to it")
	}
	return j.commit(ctx, tx)
}

func (j *Store) begin(ctx context.Context, mode Mode, ahead func(*Tx)) (*Tx, error) {
	if j.closed.Load() {
		return nil, errors.New("the ledger is closed")
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("waiting for the ledger: %w", ctx.Err())
	}
	var early []*Statement
	if ahead != nil && j.db.Remote() {
		rehearsal := newTx(ctx, j, nil)
		ahead(rehearsal)
		early = rehearsal.asked
	}
	head := statement(headSQL)
	db, err := j.db.Begin(ctx, mode, append([]*Statement{head}, early...)...)
	if err != nil {
		return nil, j.named(err)
	}
	tx := newTx(ctx, j, db)
	tx.asked = early
	if tx.head, err = readHead(head.Rows); err != nil {
		db.Rollback(ctx)
		return nil, j.named(err)
	}
	return tx, nil
}

// commit outlasts ctx, because giving up half-way would leave the result unknown.
func (j *Store) commit(ctx context.Context, tx *Tx) error {
	ctx = context.WithoutCancel(ctx)
	if err := tx.writeAppended(); err != nil {
		return err
	}
	if err := tx.db.Commit(ctx, tx.queued...); err != nil && !j.wasCommitted(ctx, tx) {
		return j.named(fmt.Errorf("committing: %w", err))
	}
	if !tx.imports && slices.ContainsFunc(tx.appended, (*Entry).isOwnersDecision) {
		_ = j.db.Checkpoint(ctx) // The decision is on the disk either way.
	}
	return nil
}

// wasCommitted reports whether a commit that seemed to fail only lost its answer.
// Otherwise a claim whose request never left would stay unknown. Taking the lock
// waits for the server to finish with that commit, one way or the other.
func (j *Store) wasCommitted(ctx context.Context, tx *Tx) bool {
	if !j.db.Remote() || len(tx.appended) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	last := tx.appended[len(tx.appended)-1]
	found := statement(`SELECT 1 FROM guard_entries WHERE seq = $1 AND body = $2`, last.seq, last.body)
	db, err := j.db.Begin(ctx, WriteSync, found)
	if err != nil {
		return false
	}
	db.Rollback(ctx)
	return len(found.Rows) > 0
}

// Writable returns why the ledger could not record a claim, or nil. It finds out
// by writing about as much as one does.
func (j *Store) Writable(ctx context.Context) error {
	return j.transact(ctx, WriteNoSync, nil, func(tx *Tx) error {
		// Bytes that are there already would not be written again.
		tx.queue(`INSERT INTO guard_chunks VALUES ('probe', 0, $1) ON CONFLICT (blob_id, n) DO UPDATE SET data = $1`, bytes.Repeat([]byte(j.NewID()), 5000))
		return nil
	})
}

// Close waits for an Update in progress and closes the database.
func (j *Store) Close() error {
	if err := j.Opened(); err != nil {
		return err
	}
	j.writing <- struct{}{}
	defer func() { <-j.writing }()
	if j.closed.Swap(true) {
		return nil
	}
	return j.named(j.db.Close())
}

// Opened returns an error for a nil or zero Store.
func (j *Store) Opened() error {
	if j == nil || j.db == nil {
		return errors.New("the ledger was never opened; use ledgerfile.Open or ledgerfile.Memory")
	}
	return nil
}

func (j *Store) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ledger %s: %w", j.db.Name(), err)
}
