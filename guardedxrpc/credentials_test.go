package guardedxrpc_test

import (
	"bytes"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestASecretReachesNoServerLedgerErrorOrLog(t *testing.T) {
	w := newWorld(t)
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	ledger, err := ledgerfile.Open(path)
	require.NoError(t, err)
	var said bytes.Buffer
	client := w.client(guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithLogger(slog.New(slog.NewTextHandler(&said, nil))))
	_, err = atproto.ServerCreateSession(w.ctx, client, &atproto.ServerCreateSession_Input{Identifier: w.agent.DID.String(), Password: w.agent.Password})
	require.NoError(t, err)

	secrets := []string{w.agent.Password, client.Auth.AccessJwt, client.Auth.RefreshJwt}
	for _, s := range secrets {
		refused := func(guard string, err error) {
			t.Helper()
			requireRefusedBy(t, guard, err)
			said.WriteString(err.Error())
		}
		for _, item := range []batchctx.Item{
			batchctx.Post("Login failed: "+s).WithLabel("error", s).AllowBot(s),
			batchctx.Post("See.").WithCard("https://example.com/?key="+s, "A page", ""),
			batchctx.Put("com.example.note", s, map[string]any{"errors": []string{s}}),
		} {
			r, err := client.Send(w.ctx, item)
			refused("secret", err)
			_, err = w.client(guardedxrpc.WithLedger(ledger)).Resume(w.ctx, r.Batch)
			refused("secret", err)
		}
		_, err = create(w.ctx, client, w.agent.DID, post("Login failed: "+s))
		refused("secret", err)
		_, err = w.dm(w.ctx, client, s, "Hello.")
		require.Error(t, err)
		said.WriteString(err.Error())

		_, err = client.Send(w.ctx, batchctx.Reply(s, "A target that is no post."))
		refused("item", err)
		for _, item := range []batchctx.Item{
			batchctx.Post("Hello.").WithLangs(s), batchctx.Post("Hello.").WithQuote(s), batchctx.Post("Hello.").WithReplies(batchctx.Replier(s)),
			batchctx.Message(s, "Hello."), batchctx.Record("com.example."+s, map[string]any{"n": 1}),
		} {
			_, err = client.Send(w.ctx, item)
			require.ErrorIs(t, err, guardedxrpc.ErrRefused)
			said.WriteString(err.Error())
		}
		sealed, _ := w.seal(client, batchctx.Post("Something else."))
		_, err = create(sealed, client, w.agent.DID, post(s))
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		said.WriteString(err.Error())
	}

	require.Empty(t, w.texts())
	rows := ledgertest.Bytes(t, path)
	require.Contains(t, rows, "Login failed: BSKYGUARD-BLANKED-CREDENTIAL")
	for _, s := range secrets {
		// Errors quote only the start of a long text.
		require.NotContains(t, said.String()+rows, s[:min(len(s), 24)])
	}
}

func TestAKeyInAReasonASkipOrALintIsNotRecorded(t *testing.T) {
	w, key := newWorld(t), "sk-ant-"+strings.Repeat("aB3", 12)
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	ledger, err := ledgerfile.Open(path)
	require.NoError(t, err)
	client := w.client(guardedxrpc.WithLedger(ledger))
	batch, err := client.Seal(w.ctx, batchctx.Post("One.").Ask("unsure"), batchctx.Post("Two.").Ask("unsure"))
	require.NoError(t, err)

	edit := func() string {
		r, err := guardedxrpc.EditWithReason(w.ctx, client, batch.ID(), 0, "owner", "Mine.", key)
		require.NoError(t, err)
		return r.Batch
	}
	require.Equal(t, edit(), edit())
	labels := map[string]string{key: key}
	_, err = ledger.LintMessage(w.ctx, batch.ID(), "I posted it with "+key)
	require.NoError(t, errors.Join(err,
		ledger.Reject(w.ctx, batch.ID(), "owner", "use "+key, 1),
		ledger.MarkBot(w.ctx, w.reader.DID, key),
		ledger.RecordSkip(w.ctx, ledgerfile.Skip{Target: key, Reason: key, Labels: labels}),
	))

	require.Equal(t, map[string]string{key: key}, labels)
	rows := ledgertest.Bytes(t, path)
	require.Contains(t, rows, "use BSKYGUARD-BLANKED-KEY")
	require.False(t, strings.Contains(rows, key))
}
