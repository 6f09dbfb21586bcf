// Package postgres upgrades a ledger in the PostgreSQL tables of releases 0.1 and
// 0.2. It is apart from package migrate so that a ledger in a file links no driver.
//
// The whole upgrade is one transaction, on one connection.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/migrate"
)

const rowsPerPage = 1000

// beginSQL waits for any other upgrade. It lifts the server's limits on waiting, but
// a client that freezes or loses its network is cut off.
const beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = '1min';
SELECT pg_advisory_xact_lock(1651731321, 'bskyguard_schema'::regclass::oid::integer)`

// homeSQL finds the old tables' schema and owner, which the new ones must have too.
const homeSQL = `SELECT relnamespace::regnamespace::text, relowner::regrole::text, pg_has_role(relowner, 'MEMBER'),
	current_setting('transaction_read_only')::boolean FROM pg_catalog.pg_class WHERE oid = 'bskyguard_ledger'::regclass`

// oldLockSQL is what the old releases take before they read the schema's version.
const oldLockSQL = `SELECT pg_advisory_xact_lock(1651731321, 'bskyguard_ledger'::regclass::oid::integer)`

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

// A Target is what package pgstore knows of today's ledger.
type Target struct {
	Name   string // of the database, without its password
	Create string // SQL that makes the tables, and points the view bskyguard_entries at them
	// Run runs the ledger's statements on the connection that Upgrade is given.
	Run func(ctx context.Context, statements []*ledger.Statement) error
}

// A Result is what came of an upgrade, beyond that the ledger can be opened.
type Result struct {
	// ReadOnly is set if the database may only be read. It holds what the ledger does now.
	ReadOnly *ledger.Store
	Losses   []ledger.Loss // of a repair
}

// Upgrade brings the ledger in conn's database to today's format, unless another
// process does so first.
func Upgrade(ctx context.Context, conn *pgxpool.Conn, target Target, o migrate.Options) (Result, error) {
	db := &database{Target: target, conn: conn}
	defer db.rollback(ctx)
	result, err := db.upgrade(ctx, o)
	if err != nil {
		return Result{}, fmt.Errorf("upgrading it: %w", err)
	}
	return result, nil
}

// A database is the old ledger and, as a [ledger.Database], the new one.
type database struct {
	Target
	mu   sync.Mutex // rows are read while entries are stored
	conn *pgxpool.Conn
}

func (db *database) upgrade(ctx context.Context, o migrate.Options) (r Result, _ error) {
	if _, err := db.conn.Exec(ctx, beginSQL); err != nil {
		return r, err
	}
	var version int
	if err := db.conn.QueryRow(ctx, `SELECT version FROM bskyguard_schema`).Scan(&version); err != nil || version >= ledger.Format {
		return r, err
	}
	var schema, owner string
	var mayActAsOwner, isReadOnly bool
	if err := db.conn.QueryRow(ctx, homeSQL).Scan(&schema, &owner, &mayActAsOwner, &isReadOnly); err != nil {
		return r, err
	}
	if !mayActAsOwner && !isReadOnly {
		return r, fmt.Errorf("only the role %s, which owns its tables, can; run bskyguard log once as that role", owner)
	}
	// With no other schema on the path, no name can lead to another ledger's table.
	if _, err := db.conn.Exec(ctx, `SET LOCAL search_path = `+schema+`; `+oldLockSQL); err != nil {
		return r, err
	}
	old := migrate.Old{
		Name:  db.Target.Name,
		Rows:  func(yield func([]byte, error) bool) { db.readRows(ctx, yield) },
		Blobs: func(visit func(string, []byte) error) error { return db.readBlobs(ctx, visit) },
	}
	u, err := migrate.Begin(ctx, old, o)
	if err != nil {
		return r, err
	}
	if isReadOnly && !o.Repair {
		r.ReadOnly, err = u.ReadOnly(ctx, errors.New("the database is read-only"))
		return r, err
	}

	if _, err := db.conn.Exec(ctx, `SET LOCAL ROLE `+owner+`; `+db.Create); err != nil {
		return r, err
	}
	if err := u.Fill(ctx, ledger.New(db)); err != nil {
		return r, err
	}
	if err := u.TidyArchives(); err != nil {
		return r, err
	}
	if _, err := db.conn.Exec(ctx, fmt.Sprintf(`%s; UPDATE bskyguard_schema SET version = %d; COMMIT`, switchSQL, ledger.Format)); err != nil {
		return r, err
	}
	return Result{Losses: u.Done()}, nil
}

// rollback ignores failure, after which the pool closes the connection.
func (db *database) rollback(ctx context.Context) {
	if db.conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = db.conn.Exec(ctx, `ROLLBACK`)
	}
}

type oldRow struct {
	N     int64
	Entry string
}

func (db *database) readRows(ctx context.Context, yield func([]byte, error) bool) {
	for n := int64(0); ; {
		page, err := db.readPage(ctx, n)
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

func (db *database) readPage(ctx context.Context, after int64) ([]oldRow, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	rows, _ := db.conn.Query(ctx, `SELECT n, entry FROM bskyguard_ledger WHERE n > $1 ORDER BY n LIMIT $2`, after, rowsPerPage)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[oldRow])
}

func (db *database) readBlobs(ctx context.Context, visit func(cid string, data []byte) error) error {
	var hasTable bool // Release 0.1 made none.
	if err := db.conn.QueryRow(ctx, `SELECT to_regclass('bskyguard_blobs') IS NOT NULL`).Scan(&hasTable); err != nil || !hasTable {
		return err
	}
	for cid := ""; ; {
		var data []byte
		err := db.conn.QueryRow(ctx, `SELECT cid, data FROM bskyguard_blobs WHERE cid > $1 ORDER BY cid LIMIT 1`, cid).Scan(&cid, &data)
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

// Begin implements [ledger.Database]. Each of the ledger's transactions is only a
// part of the upgrade's.
func (db *database) Begin(ctx context.Context, _ ledger.Mode, first ...*ledger.Statement) (ledger.Transaction, error) {
	return part{db}, part{db}.Run(ctx, first...)
}

func (*database) Checkpoint(context.Context) error { return nil }
func (*database) Purge(context.Context) error      { return nil }
func (*database) Remote() bool                     { return true }
func (*database) Path() string                     { return "" }
func (db *database) Name() string                  { return db.Target.Name }
func (*database) Close() error                     { return nil }

type part struct{ db *database }

func (p part) Run(ctx context.Context, statements ...*ledger.Statement) error {
	p.db.mu.Lock()
	defer p.db.mu.Unlock()
	return p.db.Target.Run(ctx, statements)
}

func (p part) Commit(ctx context.Context, last ...*ledger.Statement) error {
	return p.Run(ctx, last...)
}

func (part) Rollback(context.Context) {}
