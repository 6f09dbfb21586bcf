package pgstore

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

const (
	// lockClass is "bsky" in ASCII.
	lockClass = "1651731321"

	// A holder that freezes or loses its network is cut off, and a claim is
	// on the disk before its request leaves. The settings last for the
	// transaction only, as a connection pooler requires.
	settingsSQL = `SELECT
		set_config('idle_in_transaction_session_timeout', $1, true),
		set_config('tcp_user_timeout', '20s', true),
		set_config('tcp_keepalives_idle', '5s', true),
		set_config('tcp_keepalives_interval', '5s', true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

	// An advisory lock writes nothing and does not hold up vacuum.
	lockSQL = `SELECT pg_advisory_xact_lock(` + lockClass + `, 'guard_entries'::regclass::oid::integer)`
)

// Begin implements [ledger.Database], in one round trip.
func (db *database) Begin(ctx context.Context, mode ledger.Mode, first ...*ledger.Statement) (ledger.Transaction, error) {
	conn, err := db.acquire(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		return send(ctx, conn, db.opening(mode), first)
	})
	if err != nil {
		return nil, err
	}
	return &transaction{conn}, nil
}

// opening returns the statements that begin a transaction.
func (db *database) opening(mode ledger.Mode) *pgx.Batch {
	b := new(pgx.Batch)
	if mode == ledger.Read {
		b.Queue(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
		return b
	}
	// Whatever the server's default, a read that follows the lock must see what
	// the previous holder committed.
	b.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	b.Queue(settingsSQL, db.holdLimit)
	if mode == ledger.WriteNoSync {
		b.Queue(`SET LOCAL synchronous_commit = off`)
	}
	if mode == ledger.Rewrite {
		b.Queue(`SET LOCAL bskyguard.rewrite = 'on'`)
	}
	b.Queue(lockSQL)
	return b
}

// send runs b and then statements, in one round trip.
func send(ctx context.Context, conn *pgxpool.Conn, b *pgx.Batch, statements []*ledger.Statement) error {
	for _, s := range statements {
		s.Rows = nil
		b.Queue(s.SQL, storable(s.Args)...).Query(func(rows pgx.Rows) (err error) {
			s.Rows, err = pgx.CollectRows(rows, readRow)
			return err
		})
	}
	return conn.SendBatch(ctx, b).Close()
}

// storable replaces what PostgreSQL's text cannot hold. An entry's JSON has none of
// it, but an ID that a user typed may.
func storable(args ledger.Row) []any {
	out := make([]any, len(args))
	for i, arg := range args {
		if s, ok := arg.(string); ok {
			arg = strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\ufffd"), "\ufffd")
		}
		out[i] = arg
	}
	return out
}

func readRow(row pgx.CollectableRow) (ledger.Row, error) {
	values, err := row.Values()
	for i, v := range values {
		if n, ok := v.(int32); ok {
			values[i] = int64(n)
		}
	}
	return values, err
}

type transaction struct {
	conn *pgxpool.Conn // nil once it has ended
}

func (tx *transaction) Run(ctx context.Context, statements ...*ledger.Statement) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return send(ctx, tx.conn, new(pgx.Batch), statements)
}

func (tx *transaction) Commit(ctx context.Context, last ...*ledger.Statement) error {
	// An import commits many statements at once.
	ctx, cancel := context.WithTimeout(ctx, commitTimeout+statementTime*time.Duration(len(last)))
	defer cancel()
	defer tx.release()
	return send(ctx, tx.conn, new(pgx.Batch), append(last, &ledger.Statement{SQL: `COMMIT`}))
}

// Rollback ignores failure, after which the pool closes the connection. That frees
// the lock just as well.
func (tx *transaction) Rollback(ctx context.Context) {
	if tx.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	defer tx.release()
	_, _ = tx.conn.Exec(ctx, `ROLLBACK`)
}

func (tx *transaction) release() {
	tx.conn.Release()
	tx.conn = nil
}
