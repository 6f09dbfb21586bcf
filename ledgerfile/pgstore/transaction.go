package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// Whatever the server's default, the read that follows the lock must see
	// what the previous holder committed.
	beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED`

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
	lockSQL = `SELECT pg_advisory_xact_lock(1651731321, 'bskyguard_ledger'::regclass::oid::integer)`

	insertSQL = `INSERT INTO bskyguard_ledger (n, entry)
		SELECT $1::bigint + i, entry FROM unnest($2::text[]) WITH ORDINALITY AS added (entry, i)`
)

// A transaction holds the ledger's lock. It takes two round trips: one to begin,
// and one to commit or roll back.
type transaction struct{ conn *pgxpool.Conn }

// begin takes the lock and reads the page that starts at row from.
func (s *store) begin(ctx context.Context, from int64) (_ *transaction, page [][]byte, _ error) {
	conn, err := s.acquire(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		var b pgx.Batch
		b.Queue(beginSQL)
		b.Queue(settingsSQL, s.holdLimit)
		b.Queue(lockSQL)
		b.Queue(versionSQL).QueryRow(checkVersion)
		b.Queue(pageSQL, from, pageSize).Query(func(rows pgx.Rows) (err error) {
			page, err = collect(rows, from)
			return err
		})
		return conn.SendBatch(ctx, &b).Close()
	})
	return &transaction{conn}, page, err
}

// commit appends rows after row n and ends the transaction. It outlasts ctx,
// because giving up half-way would leave the result in doubt.
func (tx *transaction) commit(ctx context.Context, n int64, rows [][]byte) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	defer tx.release()

	entries := make([]string, len(rows))
	for i, row := range rows {
		entries[i] = string(row)
	}
	var b pgx.Batch
	b.Queue(insertSQL, n, entries)
	b.Queue(`COMMIT`)
	return tx.conn.SendBatch(ctx, &b).Close()
}

// rollback ends the transaction, unless it has ended. If that fails, the pool
// closes the connection, which frees the lock just as well.
func (tx *transaction) rollback(ctx context.Context) {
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
