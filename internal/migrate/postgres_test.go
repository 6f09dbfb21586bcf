package migrate_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

// moveToPostgres has release 0.2 copy the ledger to a new schema.
func (f *fixture) moveToPostgres(t *testing.T) *fixture {
	database := ledgertest.Postgres(t)
	newShop(t, "0.2").run(done, "", "copy", f.path, database)
	f.path = database
	return f
}

// newRole returns a role that may use the ledger's schema, and the ledger's URL for it.
func newRole(t *testing.T, database string) (role, location string) {
	u, err := url.Parse(database)
	require.NoError(t, err)
	role = ledgertest.UniqueName()
	require.NoError(t, ledgertest.Exec(database, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD 'x'; GRANT USAGE ON SCHEMA %s TO %[1]s`, role, u.Query().Get("search_path"))))
	t.Cleanup(func() {
		require.NoError(t, ledgertest.Exec(database, fmt.Sprintf(`DROP OWNED BY %s CASCADE; DROP ROLE %[1]s`, role)))
	})
	u.User = url.UserPassword(role, "x")
	return role, u.String()
}

func TestRolesKeepTheirUseOfTheLedger(t *testing.T) {
	f := newFixture(t, "0.2").moveToPostgres(t)
	agent, asAgent := newRole(t, f.path)
	reader, asReader := newRole(t, f.path)
	require.NoError(t, ledgertest.Exec(f.path, fmt.Sprintf(
		`GRANT SELECT ON bskyguard_schema, bskyguard_ledger, bskyguard_entries TO %s, %s; GRANT INSERT ON bskyguard_ledger TO %[1]s`, agent, reader)))

	_, err := pgstore.Open(t.Context(), asAgent)
	require.ErrorContains(t, err, "run bskyguard log once as that role")

	requireReceipts(t, f.open(t), f.Receipts)
	story := ledgertest.NewStory(t)
	_, err = story.Client(ledgertest.Open(t, asAgent)).Send(t.Context(), story.Messages(1)...)
	require.NoError(t, err)
	l := ledgertest.Open(t, asReader)
	assert.Equal(t, 1, ledgertest.Verdicts(t, l))
	assert.ErrorContains(t, l.MarkBot(t.Context(), ledgertest.DID(0), "it loops"), "permission denied")
	assert.NoError(t, ledgertest.Exec(asReader, `SELECT entry->>'type' FROM bskyguard_entries; SELECT n, entry FROM bskyguard_ledger`))
}

func TestAnUpgradeByASuperuserKeepsTheOwner(t *testing.T) {
	f, database := newFixture(t, "0.2"), ledgertest.Postgres(t)
	owner, asOwner := newRole(t, database)
	require.NoError(t, ledgertest.Exec(database, fmt.Sprintf(`DO $$ BEGIN EXECUTE format('GRANT CREATE ON SCHEMA %%I TO %s', current_schema()); END $$`, owner)))
	newShop(t, "0.2").run(done, "", "copy", f.path, asOwner)
	ledgertest.Open(t, database)
	ledgertest.MarkBots(t, ledgertest.Open(t, asOwner), 0, 1, "it loops")
}

func TestAReadOnlyDatabaseCanBeRead(t *testing.T) {
	f := newFixture(t, "0.2").moveToPostgres(t)
	writable := f.path
	f.path = ledgertest.WithOption(t, writable, "default_transaction_read_only", "on")
	l := f.open(t)
	requireReceipts(t, l, f.Receipts)
	assert.ErrorContains(t, l.MarkBot(t.Context(), ledgertest.DID(0), "it loops"), "it can only be read until it is upgraded")
	newShop(t, "0.2").run(done, "", "--ledger", writable, "log")
}

func TestADamagedRowInPostgresChangesNothingUntilARepair(t *testing.T) {
	f := newFixture(t, "0.2").moveToPostgres(t)
	require.NoError(t, ledgertest.Exec(f.path, `ALTER TABLE bskyguard_ledger DISABLE TRIGGER append_only; UPDATE bskyguard_ledger SET entry = left(entry, 50) WHERE n = 20`))
	_, err := pgstore.Open(t.Context(), f.path)
	require.ErrorIs(t, err, ledger.ErrDamaged)
	assert.Regexp(t, `line 20: `, err)
	assert.ErrorContains(t, ledgertest.Exec(f.path, `SELECT FROM guard_entries`), "does not exist")

	require.NoError(t, ledgertest.Exec(f.path, `DELETE FROM bskyguard_ledger WHERE n = 25`))
	losses, err := pgstore.Repair(t.Context(), f.path)
	require.NoError(t, err)
	require.Len(t, losses, 2)
	assert.Equal(t, []int{20, 25}, []int{losses[0].Line, losses[1].Line})
	pause, err := f.open(t).Paused(t.Context())
	require.NoError(t, err)
	assert.NotNil(t, pause)
}
