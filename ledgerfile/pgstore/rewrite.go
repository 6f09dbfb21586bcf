package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
)

const (
	// rewriteIdleLimit is how long a rewrite may be silent before it has the
	// ledger's lock. It keeps no replica waiting then, and may be syncing an archive.
	rewriteIdleLimit = "10min"

	rewriteLockSQL = `SELECT pg_try_advisory_xact_lock(1651731321, 'bskyguard_schema'::regclass::oid::integer)`
	triggerSQL     = `SELECT tgfoid::regprocedure::text, pg_get_functiondef(tgfoid) FROM pg_catalog.pg_trigger
		WHERE tgrelid = 'bskyguard_ledger'::regclass AND tgname = 'append_only'`
	allowSQL = `CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'`

	// A replica of any release knows that the ledger was replaced only because
	// the last row that it read has changed. So a row that would have the same
	// number and bytes as before gains a space.
	replaceSQL = `INSERT INTO bskyguard_ledger AS was (n, entry)
		SELECT $1::bigint + i, entry FROM unnest($2::text[]) WITH ORDINALITY AS added (entry, i)
		ON CONFLICT (n) DO UPDATE SET entry =
			CASE WHEN was.entry = excluded.entry THEN left(was.entry, -1) || ' }' ELSE excluded.entry END`
)

// rewriter is a [journal.Rewrite]. It is one transaction, which changes only the
// rows that it has read, so replicas go on reading and appending until Lock.
//
// Disabling the append-only trigger would lock the table throughout. Instead it
// empties the trigger's function and restores it before it commits, which no
// other session ever sees.
type rewriter struct {
	transaction
	restoreSQL string
	read       int64 // the n of the last row read
	written    int64 // the n of the last row stored; those after it wait in added
}

// Rewrite implements [journal.Rewriter].
func (s *store) Rewrite(ctx context.Context) (journal.Rewrite, error) {
	r, alone, function := new(rewriter), false, ""
	conn, err := s.acquire(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		var b pgx.Batch
		b.Queue(beginSQL)
		b.Queue(settingsSQL, rewriteIdleLimit)
		b.Queue(versionSQL).QueryRow(checkVersion)
		b.Queue(rewriteLockSQL).QueryRow(func(row pgx.Row) error { return row.Scan(&alone) })
		b.Queue(triggerSQL).QueryRow(func(row pgx.Row) error { return row.Scan(&function, &r.restoreSQL) })
		return conn.SendBatch(ctx, &b).Close()
	})
	switch r.source = (source{s, conn}); {
	case errors.Is(err, pgx.ErrNoRows):
		err = errors.New("bskyguard_ledger has lost its trigger append_only; create it again")
	case err == nil && !alone:
		err = journal.ErrRewriting
	case err == nil:
		_, err = conn.Exec(ctx, fmt.Sprintf(allowSQL, function))
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == "42501" {
		err = fmt.Errorf("this role may not rewrite it; connect as the role that owns its tables: %w", err)
	}
	if err != nil {
		r.rollback(ctx)
		return nil, s.named(err)
	}
	return r, nil
}

// Read implements [journal.Rewrite].
func (r *rewriter) Read(ctx context.Context, from journal.Mark) ([]journal.Row, bool, error) {
	rows, err := r.rows(ctx, from.End, pageSize)
	r.read = from.End + int64(len(rows))
	return rows, len(rows) < pageSize, err
}

// Write implements [journal.Rewrite].
func (r *rewriter) Write(ctx context.Context, row []byte) error {
	if r.added = append(r.added, string(row)); len(r.added) < pageSize || r.written+pageSize > r.read {
		return nil
	}
	return r.storeUpTo(ctx, r.written+pageSize)
}

// storeUpTo stores the waiting rows whose n is at most limit.
func (r *rewriter) storeUpTo(ctx context.Context, limit int64) error {
	n := min(int64(len(r.added)), limit-r.written)
	err := r.exec(ctx, replaceSQL, r.written, r.added[:n])
	r.written, r.added = r.written+n, r.added[n:]
	return err
}

// exec has no time limit, since a statement may touch every row.
func (r *rewriter) exec(ctx context.Context, sql string, args ...any) error {
	_, err := r.conn.Exec(ctx, sql, args...)
	return r.store.named(err)
}

// Flush implements [journal.Rewrite].
func (r *rewriter) Flush(ctx context.Context) error {
	if err := r.storeUpTo(ctx, r.read); err != nil {
		return err
	}
	if err := r.deleteRest(ctx); err != nil || !r.store.readsIndex.Load() {
		return err
	}
	return r.exec(ctx, `SELECT pg_advisory_xact_lock(1651731321, 'bskyguard_index'::regclass::oid::integer); DELETE FROM bskyguard_index`)
}

// deleteRest deletes the rows that were read and have not been written over.
func (r *rewriter) deleteRest(ctx context.Context) error {
	err := r.exec(ctx, `DELETE FROM bskyguard_ledger WHERE n > $1::bigint AND n <= $2::bigint`, max(r.written, r.end), r.read)
	r.end = r.read
	return err
}

// Lock implements [journal.Rewrite].
func (r *rewriter) Lock(ctx context.Context) error {
	return r.ask(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		var b pgx.Batch
		b.Queue(settingsSQL, r.store.holdLimit)
		b.Queue(lockSQL)
		return conn.SendBatch(ctx, &b).Close()
	})
}

// DropDamaged implements [journal.Rewrite]. A database sets no rows aside.
func (*rewriter) DropDamaged(func([]byte) bool) (int, error) { return 0, nil }

// Commit implements [journal.Rewrite]. It outlasts ctx, because giving up
// half-way would leave the result in doubt.
func (r *rewriter) Commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	if err := r.storeUpTo(ctx, r.written+int64(len(r.added))); err != nil {
		return err
	}
	if err := r.deleteRest(ctx); err != nil {
		return err
	}
	defer r.release()
	return r.exec(ctx, r.restoreSQL+"; COMMIT")
}

// Close implements [journal.Rewrite].
func (r *rewriter) Close(ctx context.Context) { r.rollback(ctx) }
