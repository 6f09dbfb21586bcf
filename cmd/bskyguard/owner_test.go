package main_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A desk is an agent's account and ledger, with the command set up to use both.
type desk struct {
	*testing.T
	pds    *mockpds.Server
	agent  *mockpds.Account
	ledger *ledgerfile.Ledger
}

func newDesk(t *testing.T) desk {
	pds, path := mockpds.New(t), filepath.Join(t.TempDir(), "ledger.jsonl")
	agent := pds.Account("agent.test")
	for name, value := range map[string]string{
		"BSKYGUARD_HOST": pds.URL(), "BSKYGUARD_IDENTIFIER": agent.Handle, "BSKYGUARD_PASSWORD": agent.Password,
		"BSKYGUARD_LEDGER": path, "BSKYGUARD_SESSIONS": t.TempDir(),
	} {
		t.Setenv(name, value)
	}
	ledger, err := ledgerfile.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = ledger.Close() })
	return desk{t, pds, agent, ledger}
}

// run checks the command's exit code, and returns its standard error.
func (d desk) run(code int, stdin string, args ...string) string {
	var stdout, stderr strings.Builder
	require.Equal(d, code, command.Run(d.Context(), args, strings.NewReader(stdin), &stdout, &stderr), stdout.String()+stderr.String())
	return stderr.String()
}

type houseStyle struct{}

func (houseStyle) Name() string { return "house style" }

func (houseStyle) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	r.Pass(writes...)
	return r
}

func TestGoCodeLeavesTheSendingToTheAgent(t *testing.T) {
	d := newDesk(t)
	agent := guardedxrpc.New(d.agent.Client(), guardedxrpc.WithLedger(d.ledger), guardedxrpc.RequireApproval(), guardedxrpc.WithGuard(houseStyle{}))
	b, err := agent.Seal(t.Context(), batchctx.Post("One."), batchctx.Post("Too."), batchctx.Post("Three."))
	require.NoError(t, err)

	for _, said := range []string{
		d.run(0, "", "approve", b.ID(), "1"),
		d.run(0, "", "edit", b.ID(), "2", "--text", "Two."),
		d.run(0, "a\n", "review", "--send"),
		d.run(5, "", "resume", b.ID()),
		d.run(5, "", "resume", "--all"),
	} {
		assert.Contains(t, said, "house style")
		assert.Contains(t, said, "the agent")
		assert.NotContains(t, said, "bskyguard resume")
	}
	assert.Empty(t, d.agent.Posts())

	_, err = guardedxrpc.ResumeAll(t.Context(), agent)
	require.NoError(t, err)
	assert.Len(t, d.agent.Posts(), 3)
}

func TestUndoWaitsForTheWriteLimits(t *testing.T) {
	d := newDesk(t)
	// The post's three points come back in a second.
	d.ledger.SetClock(func() time.Time { return time.Now().Add(time.Second - time.Hour) })
	r, err := guardedxrpc.New(d.agent.Client(), guardedxrpc.WithLedger(d.ledger)).Send(t.Context(), batchctx.Post("Oops."))
	require.NoError(t, err)
	d.run(0, "", "undo", r.Batch, "--yes", "--hourly-points", "3", "--wait", "1m")
	assert.Empty(t, d.agent.Posts())
}

func TestReviewAsksAgainAboutAnExpiredApproval(t *testing.T) {
	d := newDesk(t)
	d.ledger.SetClock(func() time.Time { return time.Now().Add(-2 * time.Hour) })
	b, err := guardedxrpc.New(d.agent.Client(), guardedxrpc.WithLedger(d.ledger), guardedxrpc.RequireApproval()).Seal(t.Context(), batchctx.Post("Late."))
	require.NoError(t, err)
	require.NoError(t, d.ledger.Approve(t.Context(), b.ID(), "owner"))
	d.run(0, "", "resume", "--all")
	require.Empty(t, d.agent.Posts())
	d.run(0, "a\n", "review", b.ID(), "--send")
	assert.Len(t, d.agent.Posts(), 1)
}

func TestEditKeepsAnImage(t *testing.T) {
	d := newDesk(t)
	dot := []byte("GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x01L\x00;")
	agent := guardedxrpc.New(d.agent.Client(), guardedxrpc.WithLedger(d.ledger), guardedxrpc.RequireApproval())
	_, err := agent.Seal(t.Context(), batchctx.Post("Lok.").WithImage(dot, "A dot"))
	require.NoError(t, err)
	d.run(0, "e\nLook.\n", "review", "--send")
	require.Len(t, d.agent.Posts(), 1)
	assert.Equal(t, "Look.", d.agent.Posts()[0].Text())
	assert.Contains(t, string(d.agent.Posts()[0].Value), `"alt":"A dot"`)
}
