package pgstore_test

import (
	"bufio"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

// ownServer starts a PostgreSQL that the test may "crash" and "start".
func ownServer(t *testing.T) (database string, control func(action string)) {
	ledgertest.Server(t)
	if os.Getenv("BSKYGUARD_TEST_POSTGRES_CTL") == "" {
		t.Skip("stops a server of its own: run scripts/postgres go test ./...")
	}
	cmd := exec.Command("../../scripts/postgres", "sh", "-c", "printenv BSKYGUARD_TEST_POSTGRES BSKYGUARD_TEST_POSTGRES_CTL; cat")
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		stdin.Close()
		assert.NoError(t, cmd.Wait())
	})

	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	database = lines.Text()
	require.True(t, lines.Scan())
	return database, func(action string) {
		out, err := exec.Command(lines.Text(), action).CombinedOutput()
		assert.NoError(t, err, "%s", out)
	}
}

func TestARestartCostsNoErrorAndNoRow(t *testing.T) {
	database, control := ownServer(t)
	// With these, the crash would lose a commit that the store did not wait for.
	require.NoError(t, ledgertest.Exec(database, `ALTER SYSTEM SET wal_writer_delay = '10s'`))
	require.NoError(t, ledgertest.Exec(database, `ALTER SYSTEM SET synchronous_commit = off`))
	control("crash")
	control("start")

	l := ledgertest.Open(t, database)
	ledgertest.MarkBots(t, l, 0, 1, "before")
	require.Error(t, l.Approve(t.Context(), "3nosuchbatch2", "owner"))
	control("crash")
	control("start")

	ledgertest.MarkBots(t, l, 1, 2, "after")
	assert.Equal(t, 2, ledgertest.Verdicts(t, l))
}

func TestABrokenCommit(t *testing.T) {
	for name, tt := range map[string]struct {
		cut     cut
		wantErr bool
		stored  int
	}{
		"never arrives":                        {cut{}, true, 0},
		"loses its answer":                     {cut{deliver: true}, false, 1},
		"loses its answer and then the server": {cut{deliver: true, stayDown: true}, true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProxy(t, ledgertest.Postgres(t))
			l := ledgertest.Open(t, p.url)
			tt.cut.marker = "may be lost"
			p.next.Store(&tt.cut)

			err := l.MarkBot(t.Context(), ledgertest.DID(0), "may be lost")
			assert.Equal(t, tt.wantErr, err != nil, "%v", err)
			assert.Nil(t, p.next.Load(), "the connection was cut")

			p.down.Store(false)
			assert.Equal(t, tt.stored, ledgertest.Verdicts(t, l))
			ledgertest.MarkBots(t, l, 1, 2, "afterwards")
			assert.Len(t, ledgertest.Rows(t, l), tt.stored+1)
		})
	}
}

func TestAStalledHolderIsCutOff(t *testing.T) {
	database := ledgertest.Postgres(t)
	other := ledgertest.Open(t, database)
	// The limit holds for its other transactions too, which must end within it on a busy machine.
	stalled := ledgertest.Open(t, ledgertest.WithOption(t, database, "idle_in_transaction_session_timeout", "3s"))
	finish := ledgertest.Hold(t, stalled)

	ledgertest.MarkBots(t, other, 0, 2, "not kept waiting for ever")
	assert.ErrorContains(t, finish(), "committing", "what it decided is out of date")
	assert.Equal(t, 2, ledgertest.Verdicts(t, stalled))
}

func TestAHolderHasALimitByDefault(t *testing.T) {
	database := ledgertest.Postgres(t)
	l := ledgertest.Open(t, database)
	require.NoError(t, ledgertest.Exec(database,
		`ALTER TABLE guard_entries ADD hold_limit text DEFAULT current_setting('idle_in_transaction_session_timeout')`))
	ledgertest.MarkBots(t, l, 0, 1, "under the lock")
	assert.Equal(t, []string{"20s"}, query(t, database, `SELECT hold_limit FROM guard_entries`))
}

func TestAnUpdateIsTwoRoundTrips(t *testing.T) {
	p := newProxy(t, ledgertest.Postgres(t))
	l := ledgertest.Open(t, p.url)
	ledgertest.MarkBots(t, l, 0, 1, "prepares the statements")

	p.trips.Store(0)
	ledgertest.MarkBots(t, l, 1, 50, "many rows at once")
	assert.EqualValues(t, 2, p.trips.Swap(0))
}
