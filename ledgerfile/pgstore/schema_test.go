package pgstore_test

import (
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

// query returns the first column of the result.
func query(t *testing.T, database, sql string) []string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), database)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	rows, err := conn.Query(t.Context(), sql)
	require.NoError(t, err)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return values
}

// tamper runs SQL with the append-only trigger off.
func tamper(t *testing.T, database, sql string) {
	t.Helper()
	require.NoError(t, ledgertest.Exec(database, "ALTER TABLE guard_entries DISABLE TRIGGER append_only; "+sql))
}

func TestReplicasStartTogether(t *testing.T) {
	for option, value := range map[string]string{
		"application_name":              "agent",
		"default_transaction_isolation": "serializable",
		"default_query_exec_mode":       "exec", // for poolers without prepared statements
		"synchronous_commit":            "off",
		"pool_max_conns":                "1",
	} {
		t.Run(option, func(t *testing.T) {
			database := ledgertest.WithOption(t, ledgertest.Postgres(t), option, value)
			var wg sync.WaitGroup
			for n := range 8 {
				wg.Go(func() {
					l, err := pgstore.Open(t.Context(), database)
					if assert.NoError(t, err) {
						defer l.Close()
						assert.NoError(t, l.MarkBot(t.Context(), ledgertest.DID(n), ledgertest.AwkwardText))
						_, err = l.Receipt(t.Context(), "3nosuchbatch2")
						assert.ErrorIs(t, err, ledgerfile.ErrNoBatch)
					}
				})
			}
			wg.Wait()
			assert.Equal(t, 8, ledgertest.Verdicts(t, ledgertest.Open(t, database)))
		})
	}
}

func TestEachSchemaIsALedgerWithItsOwnLock(t *testing.T) {
	a, b := ledgertest.Open(t, ledgertest.Postgres(t)), ledgertest.Open(t, ledgertest.Postgres(t))
	finish := ledgertest.Hold(t, a)
	ledgertest.MarkBots(t, b, 0, 3, "elsewhere")
	require.NoError(t, finish())
	assert.Equal(t, 1, ledgertest.Verdicts(t, a))
}

func TestTheTableIsAppendOnly(t *testing.T) {
	database := ledgertest.Postgres(t)
	ledgertest.MarkBots(t, ledgertest.Open(t, database), 0, 2, "kept")
	for _, sql := range []string{`UPDATE guard_entries SET body = ''`, `DELETE FROM guard_entries`, `TRUNCATE guard_entries`} {
		assert.ErrorContains(t, ledgertest.Exec(database, sql), "append-only")
	}
}

func TestTheViewReadsAnyText(t *testing.T) {
	database := ledgertest.Postgres(t)
	ledgertest.MarkBots(t, ledgertest.Open(t, database), 0, 1, ledgertest.AwkwardText)
	assert.Equal(t, []string{strings.ReplaceAll(ledgertest.AwkwardText, "\x00", "\ufffd")},
		query(t, database, `SELECT entry->>'reason' FROM bskyguard_entries WHERE entry->>'type' = 'bot'`))
}

func TestAnAgentNeedsNoRightToChangeAnEntry(t *testing.T) {
	database, role := ledgertest.Postgres(t), ledgertest.UniqueName()
	ledgertest.Open(t, database)
	schema := query(t, database, `SELECT current_schema()`)[0]
	require.NoError(t, ledgertest.Exec(database, strings.NewReplacer("agent", role, "ledgers", schema).Replace(`
		CREATE ROLE agent;
		GRANT USAGE ON SCHEMA ledgers TO agent;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ledgers TO agent;
		REVOKE UPDATE, DELETE ON guard_entries FROM agent`)))
	t.Cleanup(func() { assert.NoError(t, ledgertest.Exec(database, "DROP OWNED BY "+role+"; DROP ROLE "+role)) })

	l := ledgertest.Open(t, ledgertest.WithOption(t, database, "role", role))
	ledgertest.MarkBots(t, l, 0, 1, "with few rights")
	assert.Equal(t, 1, ledgertest.Verdicts(t, l))

	ledgertest.MarkBots(t, ledgertest.Open(t, database), 1, 200, "by the owner")
	s := ledgertest.NewStory(t)
	_, err := s.Client(l).Send(t.Context(), s.Messages(1)...)
	require.NoError(t, err)
	assert.Len(t, s.Received(), 1)
	assert.Equal(t, 200, ledgertest.Verdicts(t, l))
}

func TestReplicasShareAPoolerInTransactionMode(t *testing.T) {
	pooler, err := url.Parse(os.Getenv("BSKYGUARD_TEST_PGBOUNCER"))
	if require.NoError(t, err); pooler.Host == "" {
		t.Skip("needs PgBouncer: install it, and run scripts/postgres go test ./...")
	}
	server, name := ledgertest.Server(t), ledgertest.UniqueName()
	require.NoError(t, ledgertest.Exec(server, "CREATE DATABASE "+name))
	t.Cleanup(func() { assert.NoError(t, ledgertest.Exec(server, "DROP DATABASE "+name+" WITH (FORCE)")) })
	pooler.Path = "/" + name

	// There are more replicas than the pooler has connections.
	s := ledgertest.NewStory(t)
	var wg sync.WaitGroup
	for n, message := range s.Messages(4) {
		l := ledgertest.Open(t, pooler.String())
		wg.Go(func() {
			for round := range 3 {
				ledgertest.MarkBots(t, l, 1000*n+50*round, 1000*n+50*round+50, ledgertest.AwkwardText)
			}
			_, err := s.Client(l).Send(t.Context(), message)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.ElementsMatch(t, ledgertest.MessageTexts(4), s.Received())
	assert.Equal(t, 4*150, ledgertest.Verdicts(t, ledgertest.Open(t, pooler.String())))
}

func TestADatabaseThatCannotHoldAllTextIsRefused(t *testing.T) {
	server, name := ledgertest.Server(t), ledgertest.UniqueName()
	require.NoError(t, ledgertest.Exec(server, "CREATE DATABASE "+name+" ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"))
	t.Cleanup(func() { assert.NoError(t, ledgertest.Exec(server, "DROP DATABASE "+name+" WITH (FORCE)")) })
	u, err := url.Parse(server)
	require.NoError(t, err)
	u.Path = "/" + name
	_, err = pgstore.Open(t.Context(), u.String())
	assert.ErrorContains(t, err, "encoding is LATIN1")
}

func TestNewerTablesAreRefused(t *testing.T) {
	database := ledgertest.Postgres(t)
	running := ledgertest.Open(t, database)
	require.NoError(t, ledgertest.Exec(database, `UPDATE bskyguard_schema SET version = version + 1`))

	assert.ErrorIs(t, running.MarkBot(t.Context(), ledgertest.DID(0), "too late"), ledgerfile.ErrNewerFormat)
	_, err := pgstore.Open(t.Context(), database)
	assert.ErrorIs(t, err, ledgerfile.ErrNewerFormat)
}

func TestAChangedRowIsNoticedAndRepaired(t *testing.T) {
	ctx, database, s := t.Context(), ledgertest.Postgres(t), ledgertest.NewStory(t)
	l := ledgertest.Open(t, database)
	ledgertest.MarkBots(t, l, 0, 2, "kept")
	changed, err := s.Client(l).Seal(ctx, batchctx.Post("It costs $10."))
	require.NoError(t, err)
	sound, err := s.Client(l).Seal(ctx, batchctx.Post("We open at nine."))
	require.NoError(t, err)
	tamper(t, database, `UPDATE guard_entries SET body = replace(body, '$10', '$90'); DELETE FROM guard_verdicts`)

	_, err = s.Client(l).Resume(ctx, changed.ID())
	require.ErrorIs(t, err, ledgerfile.ErrDamaged)
	require.ErrorContains(t, err, "entry 3")

	losses, err := pgstore.Repair(ctx, database)
	require.NoError(t, err)
	require.Len(t, losses, 1)
	assert.Equal(t, changed.ID(), losses[0].Batch)
	assert.Equal(t, 2, ledgertest.Verdicts(t, l))
	_, err = s.Client(l).Resume(ctx, sound.ID())
	require.ErrorIs(t, err, guardedxrpc.ErrPaused)
	require.NoError(t, l.Unpause(ctx, "owner"))
	_, err = s.Client(l).Resume(ctx, sound.ID())
	require.NoError(t, err)
	assert.Len(t, s.Agent.Posts(), 1)
}
