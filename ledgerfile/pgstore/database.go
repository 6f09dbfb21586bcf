package pgstore

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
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

// A database is a [ledger.Database].
type database struct {
	pool      *pgxpool.Pool
	name      string
	holdLimit string
}

// Checkpoint does nothing, since the server does not pass over damage in its log.
func (*database) Checkpoint(context.Context) error { return nil }

// Purge rewrites the tables that hold texts or their hashes, without their dead
// tuples. The server skips, with a warning, any that this role does not own.
func (db *database) Purge(ctx context.Context) error {
	_, err := db.pool.Exec(ctx, `VACUUM (FULL, ANALYZE) guard_entries, guard_batches, guard_items, guard_writes, guard_chunks`)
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

// run is acquire for work that needs the connection no further.
func (db *database) run(ctx context.Context, work func(context.Context, *pgxpool.Conn) error) error {
	conn, err := db.acquire(ctx, work)
	if err == nil {
		conn.Release()
	}
	return err
}
