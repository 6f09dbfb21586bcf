package pgstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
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
//
// It is a [journal.Lock].
type transaction struct {
	source
	end   int64 // how many rows the table has
	added []string
}

// begin takes the lock and reads the page that starts at the place from.
func (s *store) begin(ctx context.Context, from int64) (_ *transaction, page []journal.Row, _ error) {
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
	return &transaction{source: source{s, conn}}, page, err
}

// Append implements [journal.Lock].
func (tx *transaction) Append(rows [][]byte) (added []journal.Row, _ error) {
	for _, row := range rows {
		at := tx.end + int64(len(tx.added))
		tx.added, added = append(tx.added, string(row)), append(added, journal.Row{At: at, End: at + 1, Data: row})
	}
	return added, nil
}

// Commit implements [journal.Lock].
func (tx *transaction) Commit(ctx context.Context) error {
	if len(tx.added) == 0 {
		tx.rollback(ctx)
		return nil
	}
	if err := tx.insert(ctx); err != nil && !tx.committed(ctx) {
		// If the rows are there after all, the next call reads them.
		return tx.store.named(fmt.Errorf("committing: %w", err))
	}
	return nil
}

// insert appends the rows and ends the transaction. It outlasts ctx, because
// giving up half-way would leave the result in doubt.
func (tx *transaction) insert(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	defer tx.release()
	var b pgx.Batch
	b.Queue(insertSQL, tx.end, tx.added)
	b.Queue(`COMMIT`)
	return tx.conn.SendBatch(ctx, &b).Close()
}

// committed reports whether a commit that seemed to fail only lost its answer.
// Otherwise a claim whose request never left would stay unknown. Taking the
// lock waits for the server to finish with that commit, one way or the other.
func (tx *transaction) committed(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	again, page, err := tx.store.begin(ctx, tx.end)
	if err != nil {
		return false
	}
	again.rollback(ctx)
	n := min(len(tx.added), pageSize) // A commit is all or nothing, so a page will do.
	return len(page) >= n && slices.EqualFunc(page[:n], tx.added[:n], func(row journal.Row, added string) bool { return string(row.Data) == added })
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
