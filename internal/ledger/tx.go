package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// A Tx answers questions about the ledger as it stood when the transaction began:
// it does not see its own appends. What it returns is the caller's own copy.
//
// A question that cannot be answered returns an error, and also fails the whole
// transaction, so that nothing is ever recorded on the strength of a failed read.
type Tx struct {
	Now time.Time

	ctx     context.Context
	ledger  *Store
	db      Transaction // nil while Options.Ahead runs
	head    head
	readErr error // the first

	asked   []*Statement // by Options.Ahead
	batches map[string]*Batch
	claims  map[string]*Claim

	appended []*Entry
	imports  bool         // the appended entries come from another ledger
	queued   []*Statement // to run with the commit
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

func newTx(ctx context.Context, j *Store, db Transaction) *Tx {
	return &Tx{Now: j.Now(), ctx: ctx, ledger: j, db: db, batches: map[string]*Batch{}, claims: map[string]*Claim{}}
}

// Append adds e, stamped with tx.Now, to what the transaction will write.
func (tx *Tx) Append(e Entry) {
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

// query returns all the rows of a SELECT.
//
// An argument that is a time near tx.Now is rounded to the minute by its question,
// so that it is the same here as when it was asked ahead.
func (tx *Tx) query(sql string, args ...any) ([]Row, error) {
	s := statement(sql, args...)
	for _, earlier := range tx.asked {
		if earlier.SQL == sql && slices.Equal(earlier.Args, s.Args) {
			return earlier.Rows, nil
		}
	}
	if tx.db == nil {
		tx.asked = append(tx.asked, s)
		return nil, nil
	}
	if err := tx.db.Run(tx.ctx, s); err != nil {
		return nil, tx.fail(err)
	}
	return s.Rows, nil
}

// fail notes that the ledger could not be read.
func (tx *Tx) fail(err error) error {
	tx.readErr = cmp.Or(tx.readErr, tx.ledger.named(err))
	return tx.readErr
}

// exists reports whether a SELECT has any row.
func (tx *Tx) exists(sql string, args ...any) (bool, error) {
	rows, err := tx.query(sql+` LIMIT 1`, args...)
	return len(rows) > 0, err
}

// number returns the one value of a SELECT, or 0 if it has no row.
func (tx *Tx) number(sql string, args ...any) (int64, error) {
	rows, err := tx.query(sql, args...)
	if len(rows) == 0 {
		return 0, err
	}
	return rows[0].Int(0), nil
}

// entries returns the entries that the rest of a SELECT picks.
func (tx *Tx) entries(where string, args ...any) ([]*Entry, error) {
	rows, err := tx.query(`SELECT seq, checksum, body FROM guard_entries WHERE `+where, args...)
	if err != nil {
		return nil, err
	}
	entries := make([]*Entry, len(rows))
	for i, r := range rows {
		if entries[i], err = ReadEntry(r); err != nil {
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

// first returns the first of a question's answers, or nil.
func first[T any](answers []*T, err error) (*T, error) {
	if len(answers) == 0 {
		return nil, err
	}
	return answers[0], err
}
