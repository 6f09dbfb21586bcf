package command_test

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestSkipBlanksAKeyOrAnAppPasswordInItsReason(t *testing.T) {
	ctx, s, path := t.Context(), ledgertest.NewStory(t), ledgertest.File(t)
	for name, value := range map[string]string{
		"HOME": t.TempDir(), "SESSIONS": t.TempDir(), "LEDGER": path,
		"HOST": s.PDS.URL(), "IDENTIFIER": s.Agent.Handle, "PASSWORD": s.Agent.Password,
	} {
		t.Setenv("BSKYGUARD_"+name, value)
	}
	stdin, requests := io.Pipe()
	answers, stdout := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer stdout.Close()
		defer stdin.Close()
		command.Run(ctx, []string{"mcp", "--no-policy"}, stdin, stdout, t.Output())
	}()
	t.Cleanup(func() { <-ended })
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(ctx, &mcp.IOTransport{Reader: answers, Writer: requests}, nil)
	require.NoError(t, err)
	defer session.Close()

	// Neither is the account's own. The key is put together here, so that no scanner takes it for a leak.
	for _, secret := range []string{"sk-ant-" + strings.Repeat("A2b3", 10), "ab2d-efgh-ijk7-mnop"} {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "skip", Arguments: map[string]string{"target": s.Question, "reason": "they pasted " + secret}})
		require.NoError(t, err)
		require.False(t, result.IsError)
		answer, err := json.Marshal(result)
		require.NoError(t, err)
		for _, text := range []string{string(answer), ledgertest.Bytes(t, path)} {
			assert.True(t, strings.Contains(text, "they pasted "))
			assert.False(t, strings.Contains(text, secret))
		}
	}
}
