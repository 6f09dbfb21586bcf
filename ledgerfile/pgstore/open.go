package pgstore

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/migrate"
	"github.com/bskyguard/bskyguard/internal/migrate/postgres"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Open opens the ledger in the database at url, creating its tables if need be.
// Any number of processes may do so at once. The url is a postgres:// URL or a
// keyword/value string, and the PG* environment variables fill in what it
// leaves out. No error repeats its password.
//
// ctx covers only the opening. While the database is down the ledger's methods
// return errors, and a guarded client sends nothing; both carry on by themselves
// when it is back. Close the ledger to release its connections.
//
// Tables that a later release has upgraded are refused with an error that wraps
// [ledgerfile.ErrNewerFormat].
// Those of release 0.1 or 0.2 are upgraded, and those releases can then no longer use them.
func Open(ctx context.Context, url string, opts ...ledgerfile.Option) (*ledgerfile.Ledger, error) {
	j, _, err := open(ctx, url, migrate.NewOptions(opts))
	return (*ledgerfile.Ledger)(j), err
}

// open also returns what an upgrade lost, if o lets it repair.
func open(ctx context.Context, url string, o migrate.Options) (*ledger.Store, []ledger.Loss, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, nil, err
	}
	db := &database{name: describe(config), holdLimit: tune(config)}
	if db.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, nil, fmt.Errorf("ledger %s: %w", db.name, err)
	}
	var upgraded postgres.Result
	version, err := db.install(ctx)
	if err == nil && version < ledger.Format {
		upgraded, err = db.upgrade(ctx, o)
	}
	if err != nil {
		db.pool.Close()
		return nil, nil, fmt.Errorf("ledger %s: opening it: %w", db.name, err)
	}
	if upgraded.ReadOnly != nil {
		return upgraded.ReadOnly, nil, db.Close()
	}
	j, err := ledger.Open(ctx, db)
	return j, upgraded.Losses, err
}

// Repair is [ledgerfile.Repair] for the ledger in the database at url. It also builds
// again the tables that follow from the entries, and holds up writers meanwhile.
func Repair(ctx context.Context, url string) ([]ledgerfile.Loss, error) {
	j, lost, err := open(ctx, url, migrate.Options{Repair: true})
	if err != nil {
		return nil, err
	}
	defer j.Close()
	if lost == nil {
		scratch := sqlite.Temporary()
		defer scratch.Close()
		lost, err = j.Repair(ctx, scratch)
	}
	var losses []ledgerfile.Loss
	for _, loss := range lost {
		losses = append(losses, ledgerfile.Loss{Line: int(loss.Seq), Type: loss.Type, Batch: loss.Batch, DID: loss.DID, Cause: loss.Cause})
	}
	return losses, err
}

// upgrade replaces the tables of an earlier release.
func (db *database) upgrade(ctx context.Context, o migrate.Options) (postgres.Result, error) {
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return postgres.Result{}, err
	}
	defer conn.Release()
	run := func(ctx context.Context, statements []*ledger.Statement) error {
		return send(ctx, conn, new(pgx.Batch), statements)
	}
	return postgres.Upgrade(ctx, conn, postgres.Target{Name: db.name, Create: tablesSQL(), Run: run}, o)
}

// install creates the tables if they are missing, and returns their version.
func (db *database) install(ctx context.Context) (version int, err error) {
	err = db.run(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		if _, err := conn.Exec(ctx, installSQL()); err != nil {
			return err
		}
		return conn.QueryRow(ctx, `SELECT version FROM bskyguard_schema`).Scan(&version)
	})
	if err == nil && version > ledger.Format {
		err = fmt.Errorf("%w (its tables have version %d, and this release reads %d)", ledger.ErrNewerFormat, version, ledger.Format)
	}
	return version, err
}

// viewSQL shows the entries as jsonb, with U+FFFD for NUL. Escaped backslashes are
// respelled first, so that a text that merely mentions \u0000 is left alone.
const viewSQL = `CREATE OR REPLACE VIEW bskyguard_entries AS
	SELECT seq AS n, replace(replace(body, $$\\$$, $$\u005c$$), $$\u0000$$, $$\ufffd$$)::jsonb AS entry FROM guard_entries`

// tablesSQL makes all of the ledger but the table that holds its version.
func tablesSQL() string {
	return ledger.Schema + `
	CREATE FUNCTION guard_append_only() RETURNS trigger LANGUAGE plpgsql AS $refuse$
	BEGIN
		IF current_setting('bskyguard.rewrite', true) = 'on' THEN
			RETURN NULL;
		END IF;
		RAISE 'guard_entries is append-only';
	END
	$refuse$;
	CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON guard_entries
		FOR EACH STATEMENT EXECUTE FUNCTION guard_append_only();
` + viewSQL + `;`
}

// installSQL is sent as one query, so the server finishes it, and frees the lock,
// whatever becomes of the client. Where there is a ledger it needs no privilege.
func installSQL() string {
	return `BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock(` + lockClass + `, 0); -- Replicas that start together take turns.
DO $install$
BEGIN
	IF EXISTS (SELECT FROM pg_catalog.pg_tables WHERE tablename = 'bskyguard_schema' AND schemaname = ANY (current_schemas(false))) THEN
		RETURN;
	END IF;
	IF getdatabaseencoding() <> 'UTF8' THEN
		RAISE 'the database''s encoding is %, which cannot hold every text; create one with ENCODING UTF8', getdatabaseencoding();
	END IF;
` + tablesSQL() + `
	CREATE TABLE bskyguard_schema (version integer NOT NULL);
	INSERT INTO bskyguard_schema VALUES (` + strconv.Itoa(ledger.Format) + `);
END
$install$;
COMMIT`
}
