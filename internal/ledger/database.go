package ledger

import (
	"context"
	_ "embed"
	"reflect"
	"time"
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
