package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/migrate"
)

// This file has the tables of releases 0.1 and 0.2. Package migrate knows their rows.

const rowsPerPage = 1000

// beginSQL waits for any other upgrade. It lifts the server's limits on waiting, but
// a client that freezes or loses its network is cut off.
const beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = 0;
` + plannerSQL + `;
SET LOCAL idle_in_transaction_session_timeout = '1min';
SELECT pg_advisory_xact_lock(` + lockClass + `, 'bskyguard_schema'::regclass::oid::integer)`

// homeSQL finds the old tables' schema and owner, which the new ones must have too.
const homeSQL = `SELECT relnamespace::regnamespace::text, relowner::regrole::text, pg_has_role(relowner, 'MEMBER'),
	current_setting('transaction_read_only')::boolean FROM pg_catalog.pg_class WHERE oid = 'bskyguard_ledger'::regclass`

// oldLockSQL is what the old releases take before they read the schema's version.
const oldLockSQL = `SELECT pg_advisory_xact_lock(` + lockClass + `, 'bskyguard_ledger'::regclass::oid::integer)`

// switchSQL gives each role that could read or write the old ledger the same use of
// the new one, and drops the old. The view under its name lets the old releases get
// as far as the schema's version, so that they say why they stop.
const switchSQL = `DO $switch$
DECLARE
	old aclitem[] := (SELECT relacl FROM pg_catalog.pg_class WHERE oid = 'bskyguard_ledger'::regclass);
	needed record;
BEGIN
	DROP TABLE IF EXISTS bskyguard_ledger, bskyguard_index, bskyguard_blobs;
	DROP FUNCTION IF EXISTS bskyguard_append_only();
	CREATE VIEW bskyguard_ledger AS SELECT seq AS n, body AS entry FROM guard_entries;
	FOR needed IN
		SELECT t.oid::regclass AS name,
			CASE had.grantee WHEN 0 THEN 'PUBLIC' ELSE had.grantee::regrole::text END AS grantee,
			CASE WHEN had.privilege_type = 'SELECT' OR t.relkind = 'v' THEN 'SELECT'
				WHEN t.relname = 'guard_entries' THEN 'INSERT'
				ELSE 'INSERT, UPDATE, DELETE' END AS rights
		FROM pg_catalog.pg_class t, aclexplode(old) had
		WHERE t.relnamespace = quote_ident(current_schema())::regnamespace AND t.xmin = pg_current_xact_id()::xid
			AND (t.relkind = 'r' AND t.relname LIKE 'guard\_%' OR t.relname = 'bskyguard_ledger')
			AND had.privilege_type IN ('SELECT', 'INSERT')
	LOOP
		EXECUTE format('GRANT %s ON %s TO %s', needed.rights, needed.name, needed.grantee);
	END LOOP;
END
$switch$`

// An upgrade is one transaction, on one connection. As a [ledger.Database] it is the new
// ledger, each of whose transactions is only a part of that one.
type upgrade struct {
	*database
	mu   sync.Mutex // rows are read while entries are stored
	conn *pgxpool.Conn

	readOnly *ledger.Store // what the ledger holds now, if it is only to be read
	losses   []ledger.Loss // of a repair
}

// run brings the ledger to today's format, unless another process does so first.
func (u *upgrade) run(ctx context.Context, o migrate.Options) (err error) {
	if u.conn, err = u.pool.Acquire(ctx); err != nil {
		return err
	}
	defer (&transaction{u.conn}).Rollback(ctx)
	if err := u.replaceTables(ctx, o); err != nil {
		return fmt.Errorf("upgrading it: %w", err)
	}
	return nil
}

func (u *upgrade) replaceTables(ctx context.Context, o migrate.Options) error {
	if _, err := u.conn.Exec(ctx, beginSQL); err != nil {
		return err
	}
	var version int
	if err := u.conn.QueryRow(ctx, `SELECT version FROM bskyguard_schema`).Scan(&version); err != nil || version >= ledger.Format {
		return err
	}
	var schema, owner string
	var mayActAsOwner, isReadOnly bool
	if err := u.conn.QueryRow(ctx, homeSQL).Scan(&schema, &owner, &mayActAsOwner, &isReadOnly); err != nil {
		return err
	}
	isReadOnly = isReadOnly || o.NoUpgrade
	if !mayActAsOwner && !isReadOnly {
		return fmt.Errorf("only the role %s, which owns its tables, can; run bskyguard log once as that role", owner)
	}
	// With no other schema on the path, no name can lead to another ledger's table.
	if _, err := u.conn.Exec(ctx, `SET LOCAL search_path = `+schema+`; `+oldLockSQL); err != nil {
		return err
	}
	conversion, err := migrate.Begin(ctx, migrate.Old{
		Name:  u.name,
		Rows:  func(yield func([]byte, error) bool) { u.readRows(ctx, yield) },
		Blobs: func(visit func(string, []byte) error) error { return u.readBlobs(ctx, visit) },
	}, o)
	if err != nil {
		return err
	}
	if isReadOnly && !o.Repair {
		u.readOnly, err = conversion.ReadOnly(ctx, errors.New("the database is read-only"))
		return err
	}

	if _, err := u.conn.Exec(ctx, `SET LOCAL ROLE `+owner+`; `+tablesSQL()); err != nil {
		return err
	}
	if err := conversion.Fill(ctx, ledger.New(u)); err != nil {
		return err
	}
	if err := conversion.TidyArchives(); err != nil {
		return err
	}
	finish := fmt.Sprintf(`ANALYZE %s; %s; UPDATE bskyguard_schema SET version = %d; COMMIT`, strings.Join(ledger.Tables(), ", "), switchSQL, ledger.Format)
	if _, err := u.conn.Exec(ctx, finish); err != nil {
		return err
	}
	u.losses = conversion.Done()
	return nil
}

type oldRow struct {
	N     int64
	Entry string
}

func (u *upgrade) readRows(ctx context.Context, yield func([]byte, error) bool) {
	for n := int64(0); ; {
		page, err := u.readPage(ctx, n)
		if err != nil {
			yield(nil, err)
			return
		}
		if len(page) == 0 {
			return
		}
		for _, row := range page {
			if row.N != n+1 && !yield([]byte("(a row is missing here)\n"), nil) { // That counts as a damaged one.
				return
			}
			n = row.N
			if !yield([]byte(row.Entry+"\n"), nil) {
				return
			}
		}
	}
}

func (u *upgrade) readPage(ctx context.Context, after int64) ([]oldRow, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	rows, _ := u.conn.Query(ctx, `SELECT n, entry FROM bskyguard_ledger WHERE n > $1 ORDER BY n LIMIT $2`, after, rowsPerPage)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[oldRow])
}

func (u *upgrade) readBlobs(ctx context.Context, visit func(cid string, data []byte) error) error {
	var hasTable bool // Release 0.1 made none.
	if err := u.conn.QueryRow(ctx, `SELECT to_regclass('bskyguard_blobs') IS NOT NULL`).Scan(&hasTable); err != nil || !hasTable {
		return err
	}
	for cid := ""; ; {
		var data []byte
		err := u.conn.QueryRow(ctx, `SELECT cid, data FROM bskyguard_blobs WHERE cid > $1 ORDER BY cid LIMIT 1`, cid).Scan(&cid, &data)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(cid, data); err != nil {
			return err
		}
	}
}

func (u *upgrade) Begin(ctx context.Context, _ ledger.Mode, first ...*ledger.Statement) (ledger.Transaction, error) {
	return u, u.Run(ctx, first...)
}

func (u *upgrade) Run(ctx context.Context, statements ...*ledger.Statement) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return send(ctx, u.conn, new(pgx.Batch), statements)
}

func (u *upgrade) Commit(ctx context.Context, last ...*ledger.Statement) error {
	return u.Run(ctx, last...)
}

func (*upgrade) Rollback(context.Context) {}
