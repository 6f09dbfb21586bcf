package ledger

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/internal/secret"
)

// Schema creates the ledger's tables, apart from bskyguard_schema, which holds
// one row with [Format] in its column version.
//
//go:embed schema.sql
var Schema string

// Format is the version of the tables and of the entries in them.
const Format = 3

// A Database runs the ledger's SQL. It is safe for concurrent use.
type Database interface {
	// Begin starts a transaction and runs first in it. In any mode but Read it
	// waits until no other process has one that writes.
	Begin(ctx context.Context, mode Mode, first ...*Statement) (Transaction, error)
	// Checkpoint moves what is committed out of any log whose damage could
	// silently undo it.
	Checkpoint(ctx context.Context) error
	// Purge removes what remains in storage of deleted and changed rows.
	Purge(ctx context.Context) error
	// Remote reports whether each call of a Transaction is a network round trip.
	Remote() bool
	// Path returns the name of its file, or "" if it has none.
	Path() string
	// Name says which database this is in errors. It holds no password.
	Name() string
	Close() error
}

// A Mode says what a transaction may do.
type Mode int

// The modes.
const (
	Read        Mode = iota // sees one snapshot, and waits for no writer
	WriteSync               // is on the disk when Commit returns
	WriteNoSync             // survives the death of the process, but perhaps not a power cut
	Rewrite                 // is WriteSync, and may also change or delete entries
)

// A Transaction ends with Commit or Rollback. Rollback does nothing after that.
type Transaction interface {
	Run(ctx context.Context, statements ...*Statement) error
	// Commit runs last and commits.
	Commit(ctx context.Context, last ...*Statement) error
	Rollback(ctx context.Context)
}

// A Statement is SQL whose parameters are written $1, $2 and so on. Running it
// fills Rows.
type Statement struct {
	SQL  string
	Args Row
	Rows []Row
}

// A Row is a list of values, each an int64, a string or a []byte.
type Row []any

func statement(sql string, args ...any) *Statement {
	for i, arg := range args {
		args[i] = sqlValue(arg)
	}
	return &Statement{SQL: sql, Args: args}
}

// sqlValue converts a Go value to what the schema stores for it.
func sqlValue(arg any) any {
	switch v := arg.(type) {
	case int64, string, []byte:
		return v
	case int:
		return int64(v)
	case bool:
		if v {
			return int64(1)
		}
		return int64(0)
	case time.Time:
		if v.IsZero() {
			return int64(0)
		}
		return v.UnixMicro()
	}
	return reflect.ValueOf(arg).String() // a DID, a URI, a State and the like
}

// Int returns column i. In a damaged row it may have another type, and is then 0.
func (r Row) Int(i int) int64 {
	v, _ := r[i].(int64)
	return v
}

// Text is like [Row.Int], for a string.
func (r Row) Text(i int) string {
	v, _ := r[i].(string)
	return v
}

func (r Row) time(i int) time.Time {
	if r.Int(i) == 0 {
		return time.Time{}
	}
	return time.UnixMicro(r.Int(i)).UTC()
}

// A Tx answers questions about the ledger as it stood when the transaction began:
// it does not see its own appends. What it returns is the caller's own copy.
//
// A question that cannot be answered returns an error, and also fails the whole
// transaction, so that nothing is ever recorded on the strength of a failed read.
type Tx struct {
	Now time.Time

	ctx     context.Context
	store   *Store
	db      Transaction // nil while Options.Ahead runs
	head    head
	mode    Mode
	readErr error // the first

	// asked is what Options.Ahead asked and, under the lock, what has been asked since.
	// It is nil in any other view, which may read without end.
	asked   map[question]*Statement
	batches map[string]*Batch
	claims  map[string]*Claim

	appended []*Entry
	imports  bool         // the appended entries come from another ledger
	queued   []*Statement // to run with the commit
}

// A question is a SELECT with its arguments, of which it has few.
type question struct {
	sql  string
	args [6]any
}

// head is what every transaction reads first.
type head struct {
	lastSeq  int64
	isCopy   bool
	rewrites int64
}

const headSQL = `SELECT version, is_copy, rewrites, (SELECT COALESCE(MAX(seq), 0) FROM guard_entries)
	FROM bskyguard_schema, guard_ledger`

func readHead(rows []Row) (head, error) {
	if len(rows) != 1 {
		return head{}, fmt.Errorf("%w: bskyguard_schema and guard_ledger must have one row each", ErrDamaged)
	}
	r := rows[0]
	if r.Int(0) > Format {
		return head{}, fmt.Errorf("%w (it has format %d, and this release reads %d)", ErrNewerFormat, r.Int(0), Format)
	}
	return head{isCopy: r.Int(1) == 1, rewrites: r.Int(2), lastSeq: r.Int(3)}, nil
}

func newTx(ctx context.Context, s *Store, db Transaction, asked map[question]*Statement) *Tx {
	return &Tx{Now: s.Now(), ctx: ctx, store: s, db: db, asked: asked, batches: map[string]*Batch{}, claims: map[string]*Claim{}}
}

// Append adds e, stamped with tx.Now, to what the transaction will write. It blanks
// whatever has the form of a secret in the free texts, which no guard reads.
func (tx *Tx) Append(e Entry) {
	secrets := secret.NewFinder(true, nil)
	e.Reason = secrets.Blank(e.Reason)
	if e.Type == TypeSkip || e.Type == TypeLint {
		e.Target, e.Text, e.Labels = secrets.Blank(e.Target), secrets.Blank(e.Text), secrets.BlankLabels(e.Labels)
	}
	e.At, e.seq, e.body = tx.Now, 0, ""
	tx.appended = append(tx.appended, &e)
}

// LastSeq returns the number of the newest entry. It changes with every append.
func (tx *Tx) LastSeq() int64 { return tx.head.lastSeq }

// Err returns the first error that any question had.
func (tx *Tx) Err() error { return tx.readErr }

// queue adds a statement to those that run with the commit.
func (tx *Tx) queue(sql string, args ...any) {
	tx.queued = append(tx.queued, statement(sql, args...))
}

// flush writes what is appended and queued, so that later questions see it.
func (tx *Tx) flush() error {
	if err := tx.writeAppended(); err != nil {
		return err
	}
	if err := tx.db.Run(tx.ctx, tx.queued...); err != nil {
		return tx.fail(err)
	}
	tx.appended, tx.queued = nil, nil
	clear(tx.asked)
	clear(tx.batches)
	clear(tx.claims)
	return nil
}

// query returns all the rows of a SELECT. Under the lock it runs each only once, however
// many guards ask.
//
// An argument that is a time near tx.Now is rounded to the minute by its question,
// so that it is the same here as when it was asked ahead.
func (tx *Tx) query(sql string, args ...any) ([]Row, error) {
	if tx.readErr != nil {
		return nil, tx.readErr
	}
	s := statement(sql, args...)
	if q := (question{sql: sql}); tx.asked != nil && copy(q.args[:], s.Args) == len(s.Args) {
		if earlier := tx.asked[q]; earlier != nil {
			return earlier.Rows, nil
		}
		tx.asked[q] = s
	}
	if tx.db == nil {
		return nil, nil
	}
	if err := tx.db.Run(tx.ctx, s); err != nil {
		return nil, tx.fail(err)
	}
	return s.Rows, nil
}

// fail notes that the ledger could not be read.
func (tx *Tx) fail(err error) error {
	tx.readErr = cmp.Or(tx.readErr, tx.store.named(err))
	return tx.readErr
}

// exists reports whether a SELECT has any row.
func (tx *Tx) exists(sql string, args ...any) (bool, error) {
	rows, err := tx.query(sql+` LIMIT 1`, args...)
	return len(rows) > 0, err
}

// value returns the one value of a SELECT, or the zero value if it has no row.
func value[T int64 | string | []byte](tx *Tx, sql string, args ...any) (v T, _ error) {
	rows, err := tx.query(sql, args...)
	if len(rows) > 0 {
		v, _ = rows[0][0].(T)
	}
	return v, err
}

// entries returns the entries that the rest of a SELECT picks.
func (tx *Tx) entries(where string, args ...any) ([]*Entry, error) {
	rows, err := tx.query(`SELECT seq, checksum, body FROM guard_entries WHERE `+where, args...)
	if err != nil {
		return nil, err
	}
	return tx.entriesIn(rows)
}

// entriesIn returns the entry in each row, whose first columns are seq, checksum and body.
func (tx *Tx) entriesIn(rows []Row) (_ []*Entry, err error) {
	entries := make([]*Entry, len(rows))
	for i, r := range rows {
		if entries[i], err = readEntry(r); err != nil {
			return nil, tx.fail(err)
		}
	}
	return entries, nil
}

// entriesInOrder is entries, oldest first. Sorting here and not in SQL keeps a
// planner from walking the whole table for the sake of its order.
func (tx *Tx) entriesInOrder(where string, args ...any) ([]*Entry, error) {
	entries, err := tx.entries(where, args...)
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.seq, b.seq) })
	return entries, err
}

// minuteOf rounds a time down, for an argument of query.
func minuteOf(t time.Time) time.Time { return t.Truncate(time.Minute) }

func forever() time.Time { return time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC) }

// first returns the first of a question's answers, or nil.
func first[T any](answers []*T, err error) (*T, error) {
	if len(answers) == 0 {
		return nil, err
	}
	return answers[0], err
}

// paged yields what next returns, page after page, until one has fewer than size. It gives
// next the last of the page before, or start. It ends after an error.
func paged[T any](size int, start *T, next func(last *T) ([]*T, error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for last := start; ; {
			page, err := next(last)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, last = range page {
				if !yield(last, nil) {
					return
				}
			}
			if len(page) < size {
				return
			}
		}
	}
}

// pagedViews is paged with a transaction for each page. None is open while the caller
// has a value, so a slow reader holds on to no old snapshot.
func pagedViews[T any](ctx context.Context, s *Store, size int, start *T, next func(tx *Tx, last *T) ([]*T, error)) iter.Seq2[*T, error] {
	return paged(size, start, func(last *T) ([]*T, error) {
		return Query(ctx, s, func(tx *Tx) ([]*T, error) { return next(tx, last) })
	})
}

// each visits all, and stops at the first error of either.
func each[T any](all iter.Seq2[T, error], visit func(T) error) error {
	for v, err := range all {
		if err != nil {
			return err
		}
		if err := visit(v); err != nil {
			return err
		}
	}
	return nil
}
