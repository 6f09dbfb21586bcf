// Package pgstore keeps a ledger in PostgreSQL, for agents that run as replicas
// or on hosts whose disk is not kept:
//
//	ledger, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"))
//	client := guardedxrpc.New(c, guardedxrpc.WithLedger(ledger))
//
// The tables are those of a ledger file, and
// [ledgerfile.Copy] moves a ledger either way. A write is checked and claimed in one
// transaction, so replicas that race for an item send it once.
//
// For your own SQL, the view bskyguard_entries has the entries as jsonb. It and the
// tables are found, or else created, by the
// connection's search_path, so a database holds one ledger for each schema.
//
// Only a program that imports this package links the pgx driver.
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/migrate"
	"github.com/bskyguard/bskyguard/internal/plain"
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
	store, _, err := open(ctx, url, migrate.NewOptions(opts))
	return (*ledgerfile.Ledger)(store), err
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
	u := &upgrade{database: db}
	version, err := db.install(ctx)
	if err == nil && version < ledger.Format {
		err = u.run(ctx, o)
	}
	if err != nil {
		db.pool.Close()
		return nil, nil, fmt.Errorf("ledger %s: opening it: %w", db.name, err)
	}
	if u.readOnly != nil {
		return u.readOnly, nil, db.Close()
	}
	store, err := ledger.Open(ctx, db)
	return store, u.losses, err
}

// Repair is [ledgerfile.Repair] for the ledger in the database at url. It also builds
// again the tables that follow from the entries, and holds up writers meanwhile.
func Repair(ctx context.Context, url string) ([]ledgerfile.Loss, error) {
	store, losses, err := open(ctx, url, migrate.Options{Repair: true})
	if err != nil {
		return nil, err
	}
	defer store.Close()
	if losses != nil {
		return losses, nil
	}
	scratch := sqlite.Temporary()
	defer scratch.Close()
	return store.Repair(ctx, scratch)
}

// install creates the tables if they are missing, and returns their version.
func (db *database) install(ctx context.Context) (version int, _ error) {
	conn, err := db.acquire(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		if _, err := conn.Exec(ctx, installSQL()); err != nil {
			return err
		}
		return conn.QueryRow(ctx, `SELECT version FROM bskyguard_schema`).Scan(&version)
	})
	if err != nil {
		return 0, err
	}
	conn.Release()
	if version > ledger.Format {
		return 0, fmt.Errorf("%w (its tables have version %d, and this release reads %d)", ledger.ErrNewerFormat, version, ledger.Format)
	}
	return version, nil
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

// errBadURL stands in for pgx's parse errors, which quote their input and can
// only guess which part of it is the password.
var errBadURL = errors.New("the database URL cannot be used (it is not shown, as it may hold a password): " +
	"write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE with any other @, /, ? or % percent-encoded, " +
	"and check its options and the files that they name")

var (
	// strayAt matches a URL with an @ that may or may not end the password.
	strayAt     = regexp.MustCompile(`^postgres(ql)?://[^@/?]*[@/?][^@]*@`)
	settingName = regexp.MustCompile(`^[\w.]+$`)
	credential  = regexp.MustCompile(`(?i)password\s*=|://`)
)

// parseURL also refuses the slips that pgx accepts by reading part of the
// password as something else, which connection errors would then quote.
func parseURL(url string) (*pgxpool.Config, error) {
	if url = strings.TrimSpace(url); url == "" {
		return nil, errors.New("the database URL is empty")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil || strayAt.MatchString(url) {
		return nil, errBadURL
	}
	c := config.ConnConfig
	quotable := []string{c.Host, c.User, c.Database}
	for _, fallback := range c.Fallbacks {
		quotable = append(quotable, fallback.Host)
	}
	for name, value := range c.RuntimeParams {
		if !settingName.MatchString(name) {
			return nil, errBadURL
		}
		quotable = append(quotable, value)
	}
	if slices.ContainsFunc(quotable, credential.MatchString) {
		return nil, errBadURL
	}
	return config, nil
}

// describe names the database for errors.
func describe(config *pgxpool.Config) string {
	c := config.ConnConfig
	return plain.Line("postgres://" + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + c.Database)
}
