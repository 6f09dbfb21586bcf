package pgstore

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A database that stops answering must become an error, also for a caller with
// no deadline.
const (
	connectTimeout = 10 * time.Second
	// queryTimeout leaves time to outwait a dead holder of the lock.
	queryTimeout = time.Minute
	// commitTimeout is how far past the end of its context a call can run
	// to learn whether it committed.
	commitTimeout = 10 * time.Second
	statementTime = 5 * time.Millisecond // is added to that for each statement

	// pingAfter is the idle time after which a firewall may have dropped a
	// connection in silence. One that was closed aloud needs no ping.
	pingAfter   = 30 * time.Second
	pingTimeout = 3 * time.Second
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

	// Every join goes from a few rows to an index. Without statistics, as in an upgrade or
	// just after a copy, the planner would read a whole table for it.
	plannerSQL = `SELECT set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)`

	// An advisory lock writes nothing and does not hold up vacuum.
	lockSQL = `SELECT pg_advisory_xact_lock(` + lockClass + `, 'guard_entries'::regclass::oid::integer)`
)

// A database is a [ledger.Database].
type database struct {
	pool      *pgxpool.Pool
	name      string
	holdLimit string
}

// Checkpoint does nothing, since the server does not pass over damage in its log.
func (*database) Checkpoint(context.Context) error { return nil }

// Purge rewrites the tables without their dead tuples. The server skips, with a
// warning, any that this role does not own.
func (db *database) Purge(ctx context.Context) error {
	_, err := db.pool.Exec(ctx, `VACUUM (FULL, ANALYZE) `+strings.Join(ledger.Tables(), ", "))
	return err
}

func (*database) Remote() bool    { return true }
func (*database) Path() string    { return "" }
func (db *database) Name() string { return db.name }

func (db *database) Close() error {
	db.pool.Close()
	return nil
}

// tune fits config to the ledger, and returns how long the server is to let a
// silent client hold the ledger's lock.
func tune(config *pgxpool.Config) (holdLimit string) {
	c := config.ConnConfig
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, connectTimeout)
	c.RuntimeParams["client_encoding"] = "UTF8"
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "bskyguard")

	// A pooler in transaction mode gives each transaction another session, in
	// which a statement that was prepared by name does not exist.
	if c.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		c.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}

	config.MaxConns = max(config.MaxConns, 2) // A reader does not wait for the writer.
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	config.ShouldPing = func(_ context.Context, p pgxpool.ShouldPingParams) bool { return p.IdleDuration > pingAfter }

	// A pooler refuses this at the start of a session, so each transaction sets it.
	const setting = "idle_in_transaction_session_timeout"
	defer delete(c.RuntimeParams, setting)
	return cmp.Or(c.RuntimeParams[setting], "20s")
}

// acquire returns a connection on which first, which must be safe to repeat,
// has succeeded. A restart of the server leaves the pool full of dead
// connections, so meeting one is worth a second try on a new one.
func (db *database) acquire(ctx context.Context, first func(context.Context, *pgxpool.Conn) error) (*pgxpool.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	for retried := false; ; retried = true {
		conn, err := db.pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		if err = first(ctx, conn); err == nil {
			return conn, nil
		}
		dead := conn.Conn().IsClosed()
		conn.Release()
		if !dead || retried || ctx.Err() != nil {
			return nil, err
		}
		db.pool.Reset()
	}
}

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
		b.Queue(plannerSQL)
		return b
	}
	// Whatever the server's default, a read that follows the lock must see what
	// the previous holder committed.
	b.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	b.Queue(plannerSQL)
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
