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
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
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
	readOnly        error // why it refuses writes, if it does

	mu      sync.Mutex     // guards what follows, which the calls of one process share
	awaited map[string]int // by claim, the calls that are waiting for it
	stamped time.Time      // the latest that Stamps gave out
}

// New returns the ledger in db, without reading it.
func New(db Database) *Store {
	s := &Store{db: db, ids: syntax.NewTIDClock(rand.UintN(1024)), writing: make(chan struct{}, 1), awaited: map[string]int{}}
	s.SetClock(nil)
	return s
}

// Open is New, and checks that db can be read. On failure it closes db.
func Open(ctx context.Context, db Database) (*Store, error) {
	s := New(db)
	if err := s.View(ctx, func(*Tx) error { return nil }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// SetClock sets the time of entries and expiry. Nil means time.Now.
func (s *Store) SetClock(now func() time.Time) {
	if now == nil {
		now = time.Now
	}
	if s != nil {
		s.clock.Store(&now)
	}
}

// RefuseWrites makes every later write fail with why. Call it before s is shared.
func (s *Store) RefuseWrites(why error) { s.readOnly = why }

// Now returns the time by the ledger's clock.
func (s *Store) Now() time.Time { return (*s.clock.Load())().UTC() }

// NewID returns a fresh TID, for a batch, a claim or a record.
func (s *Store) NewID() string { return s.ids.Next().String() }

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
func (s *Store) Update(ctx context.Context, fn func(*Tx) error) error {
	return s.UpdateWith(ctx, Options{}, fn)
}

// UpdateWith is Update with options.
func (s *Store) UpdateWith(ctx context.Context, o Options, fn func(*Tx) error) error {
	mode := WriteSync
	if o.NoSync {
		mode = WriteNoSync
	}
	// A copy, and a pause that could not be recorded, first need entries that fn must see.
	for {
		var pause *Pause
		var isUpToDate bool
		err := s.transact(ctx, mode, o.Ahead, func(tx *Tx) error {
			pause = s.waitingPause()
			if isUpToDate = pause == nil && !tx.head.isCopy; isUpToDate {
				return fn(tx)
			}
			if pause != nil {
				tx.Append(Entry{Type: TypePause, By: pause.By, Reason: pause.Reason})
				return nil
			}
			// The original may have gone on to send, reject or undo whatever was unsent.
			tx.queue(`UPDATE guard_ledger SET is_copy = 0`)
			return tx.AskAgainForAll()
		})
		if err != nil || isUpToDate {
			return err
		}
		if err := s.forgetWaitingPause(pause); err != nil {
			return err
		}
	}
}

// View runs fn on a snapshot of the ledger. It takes no lock, and may not append.
func (s *Store) View(ctx context.Context, fn func(*Tx) error) error {
	return s.transact(ctx, Read, nil, fn)
}

// Append records entries that depend on nothing in the ledger.
func (s *Store) Append(ctx context.Context, entries ...Entry) error {
	return s.Update(ctx, func(tx *Tx) error {
		for _, e := range entries {
			tx.Append(e)
		}
		return nil
	})
}

// Query is [Store.View] for a question that has one answer.
func Query[T any](ctx context.Context, s *Store, question func(*Tx) (T, error)) (answer T, err error) {
	err = s.View(ctx, func(tx *Tx) error {
		answer, err = question(tx)
		return err
	})
	return answer, err
}

// transact runs fn in a transaction, and commits what it appended or queued.
func (s *Store) transact(ctx context.Context, mode Mode, ahead func(*Tx), fn func(*Tx) error) error {
	if err := s.Opened(); err != nil {
		return err
	}
	if mode != Read && s.readOnly != nil {
		return s.readOnly
	}
	if mode != Read {
		select {
		case s.writing <- struct{}{}:
			defer func() { <-s.writing }()
		case <-ctx.Done():
		}
	}
	tx, err := s.begin(ctx, mode, ahead)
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
	return s.commit(ctx, tx)
}

func (s *Store) begin(ctx context.Context, mode Mode, ahead func(*Tx)) (*Tx, error) {
	if s.closed.Load() {
		return nil, errors.New("the ledger is closed")
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("waiting for the ledger: %w", ctx.Err())
	}
	var asked map[question]*Statement
	if mode != Read || ahead != nil {
		asked = map[question]*Statement{}
	}
	if ahead != nil && s.db.Remote() {
		ahead(newTx(ctx, s, nil, asked))
	}
	head := statement(headSQL)
	db, err := s.db.Begin(ctx, mode, slices.AppendSeq([]*Statement{head}, maps.Values(asked))...)
	if err != nil {
		return nil, s.named(err)
	}
	tx := newTx(ctx, s, db, asked)
	tx.mode = mode
	if tx.head, err = readHead(head.Rows); err != nil {
		db.Rollback(ctx)
		return nil, s.named(err)
	}
	return tx, nil
}

// commit outlasts ctx, because giving up half-way would leave the result unknown.
func (s *Store) commit(ctx context.Context, tx *Tx) error {
	ctx = context.WithoutCancel(ctx)
	if err := tx.writeAppended(); err != nil {
		return err
	}
	if err := tx.db.Commit(ctx, tx.queued...); err != nil && !s.wasCommitted(ctx, tx) {
		return s.named(fmt.Errorf("committing: %w", err))
	}
	if !tx.imports && slices.ContainsFunc(tx.appended, (*Entry).isOwnersDecision) {
		_ = s.db.Checkpoint(ctx) // The decision is on the disk either way.
	}
	return nil
}

// wasCommitted reports whether a commit that seemed to fail only lost its answer.
// Otherwise a claim whose request never left would stay unknown. Taking the lock
// waits for the server to finish with that commit, one way or the other.
func (s *Store) wasCommitted(ctx context.Context, tx *Tx) bool {
	if !s.db.Remote() || len(tx.appended) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	last := tx.appended[len(tx.appended)-1]
	found := statement(`SELECT 1 FROM guard_entries WHERE seq = $1 AND body = $2`, last.seq, last.body)
	db, err := s.db.Begin(ctx, WriteSync, found)
	if err != nil {
		return false
	}
	db.Rollback(ctx)
	return len(found.Rows) > 0
}

// Writable returns why the ledger could not record a claim, or nil. It finds out
// by writing about as much as one does.
func (s *Store) Writable(ctx context.Context) error {
	return s.transact(ctx, WriteNoSync, nil, func(tx *Tx) error {
		// Bytes that are there already would not be written again.
		tx.queue(`INSERT INTO guard_chunks VALUES ('probe', 0, $1) ON CONFLICT (blob_id, n) DO UPDATE SET data = $1`, bytes.Repeat([]byte(s.NewID()), 5000))
		return nil
	})
}

// Close waits for an Update in progress and closes the database.
func (s *Store) Close() error {
	if err := s.Opened(); err != nil {
		return err
	}
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	if s.closed.Swap(true) {
		return nil
	}
	return s.named(s.db.Close())
}

// Opened returns an error for a nil or zero Store.
func (s *Store) Opened() error {
	if s == nil || s.db == nil {
		return errors.New("the ledger was never opened; use ledgerfile.Open or ledgerfile.Memory")
	}
	return nil
}

func (s *Store) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ledger %s: %w", s.db.Name(), err)
}

// Note returns the note with a name, or "". A note is something that a program remembers
// between runs. It has no history, and no state depends on it.
func (s *Store) Note(ctx context.Context, name string) (string, error) {
	return Query(ctx, s, func(tx *Tx) (string, error) { return tx.note(name) })
}

func (tx *Tx) note(name string) (string, error) {
	return value[string](tx, `SELECT value FROM guard_notes WHERE name = $1`, name)
}

const notesSQL = `SELECT name, value FROM guard_notes`

// SetNote stores a note durably. Erase does not reach it, so it must hold no text
// of a draft.
func (s *Store) SetNote(ctx context.Context, name, value string) error {
	return s.setNotes(ctx, Row{name, value})
}

func (s *Store) setNotes(ctx context.Context, notes ...Row) error {
	return s.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		for _, n := range notes {
			tx.setNote(n.Text(0), n.Text(1))
		}
		return nil
	})
}

func (tx *Tx) setNote(name, value string) {
	tx.queue(`INSERT INTO guard_notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2`, name, value)
}

// Await notes that a call in this process is waiting for a claim's outcome,
// until it calls done.
func (s *Store) Await(claim string) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaited[claim]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.awaited[claim]--; s.awaited[claim] == 0 {
			delete(s.awaited, claim)
		}
	}
}

// IsAwaited reports whether any call in this process is waiting for a claim.
func (s *Store) IsAwaited(claim string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.awaited[claim] > 0
}

// Stamps returns the first of n times for createdAt, a millisecond apart, that no
// other call in this process gets. Feeds drop or reorder posts that share one.
func (s *Store) Stamps(n int) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.Now().Truncate(time.Millisecond)
	// A lead of over a minute means that the clock was put back.
	if lead := s.stamped.Sub(first); 0 <= lead && lead < time.Minute {
		first = s.stamped.Add(time.Millisecond)
	}
	s.stamped = first.Add(time.Duration(n-1) * time.Millisecond)
	return first
}
