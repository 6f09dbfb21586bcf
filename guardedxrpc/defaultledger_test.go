package guardedxrpc_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// moveHome points everything that chooses the default ledger, on any system, at
// dir.
func moveHome(t *testing.T, dir string) {
	t.Setenv("BSKYGUARD_LEDGER", "")
	for _, name := range []string{"HOME", "home", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, dir)
	}
}

func TestDefaultLedgerIsOpenedOnFirstUseAndShared(t *testing.T) {
	for name, choose := range map[string]func(t *testing.T) (path string){
		"the user's config directory": func(t *testing.T) string {
			dir, err := os.UserConfigDir()
			require.NoError(t, err)
			return filepath.Join(dir, "bskyguard", "ledger.jsonl")
		},
		"BSKYGUARD_LEDGER": func(t *testing.T) string {
			path := filepath.Join(t.TempDir(), "state", "agent.jsonl")
			t.Setenv("BSKYGUARD_LEDGER", path)
			return path
		},
	} {
		t.Run(name, func(t *testing.T) {
			moveHome(t, t.TempDir())
			w, path := newWorld(t), choose(t)
			client := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.AutoSeal())
			_, err := atproto.ServerGetSession(w.ctx, client)
			require.NoError(t, err)
			require.NoFileExists(t, path)

			_, err = create(w.ctx, client, w.agent.DID, post("Hello."))
			require.NoError(t, err)
			rows := ledgertest.Bytes(t, path)
			require.Contains(t, rows, w.agent.Posts()[0].URI)

			// The owner opens the same file, as the command line does.
			owner, err := ledgerfile.Open(path)
			require.NoError(t, err)
			defer owner.Close()
			require.NoError(t, owner.MarkBot(w.ctx, w.reader.DID, "answers within a second"))
			_, err = create(w.ctx, client, w.agent.DID, reply(strong(w.reader.Post("Great post!")), "Thanks."))
			requireRefusedBy(t, "known bot", err)
			require.Equal(t, []string{"Hello."}, w.texts())
		})
	}
}

func TestDefaultLedgerThatCannotBeOpenedStopsWritesUntilItCan(t *testing.T) {
	moveHome(t, t.TempDir())
	obstacle := filepath.Join(t.TempDir(), "state")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	path := filepath.Join(obstacle, "agent.jsonl")
	t.Setenv("BSKYGUARD_LEDGER", path)
	w := newWorld(t)
	client := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.AutoSeal())

	_, err := create(w.ctx, client, w.agent.DID, post("Hello."))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	for _, want := range []string{path, "set BSKYGUARD_LEDGER", "guardedxrpc.WithLedger"} {
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, w.texts())

	require.NoError(t, os.Remove(obstacle))
	_, err = create(w.ctx, client, w.agent.DID, post("Hello."))
	require.NoError(t, err)
	require.Equal(t, []string{"Hello."}, w.texts())
}

func TestDefaultLedgerWithNoHomeNamesBothRemedies(t *testing.T) {
	moveHome(t, "")
	w := newWorld(t)

	_, err := create(w.ctx, guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.AutoSeal()), w.agent.DID, post("Hello."))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	require.ErrorContains(t, err, "set BSKYGUARD_LEDGER")
	require.ErrorContains(t, err, "guardedxrpc.WithLedger")
	require.Empty(t, w.texts())

	w.requireGuarded(w.adopt(w.agent.Client()))
}
