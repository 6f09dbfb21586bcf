package main_test

import (
	"bufio"
	"context"
	"io"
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

// A script hands review all its answers at once. A person types each after its
// prompt, while others may be deciding too, and may end with Ctrl-C.
func TestReviewAtAPrompt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	ledger, err := ledgerfile.Open(path)
	require.NoError(t, err)
	defer ledger.Close()
	client := guardedxrpc.New(mockpds.New(t).Account("agent.test").Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.RequireApproval())
	batch, err := client.Seal(t.Context(), batchctx.Post("One."), batchctx.Post("Two."), batchctx.Post("Three."))
	require.NoError(t, err)

	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	stdin, keyboard := io.Pipe()
	defer keyboard.Close()
	screen, stdout := io.Pipe()
	var stderr strings.Builder
	code := make(chan int, 1)
	go func() {
		defer stdout.Close()
		code <- command.Run(ctx, []string{"review", "--ledger", path, "--by", "owner"}, stdin, stdout, &stderr)
	}()
	shown := bufio.NewReader(screen)
	prompt := func(want string) {
		text, err := shown.ReadString('?')
		require.NoError(t, err, text)
		require.Contains(t, text, want)
	}
	press := func(key string) {
		_, err := io.WriteString(keyboard, key+"\n")
		require.NoError(t, err)
	}

	prompt("Item 1 of 3")
	press("a")
	prompt("Item 2 of 3")
	require.NoError(t, ledger.Reject(ctx, batch.ID(), "deputy", "too short", 1))
	press("a")
	prompt("Item 3 of 3")
	interrupt()
	_, err = io.Copy(io.Discard, shown)
	require.NoError(t, err)

	assert.Equal(t, 130, <-code)
	assert.Contains(t, stderr.String(), "decided elsewhere")
	receipt, err := ledger.Receipt(t.Context(), batch.ID())
	require.NoError(t, err)
	for i, want := range []ledgerfile.State{ledgerfile.Ready, ledgerfile.Rejected, ledgerfile.AwaitingApproval} {
		assert.Equal(t, want, receipt.Items[i].State, "item %d", i+1)
	}
}
