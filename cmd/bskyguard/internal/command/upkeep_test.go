package command_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestCopyLeavesAnOldLedgerAsItIs(t *testing.T) {
	t.Setenv("BSKYGUARD_HOME", t.TempDir())
	run := func(code int, args ...string) string {
		var out strings.Builder
		require.Equal(t, code, command.Run(t.Context(), args, strings.NewReader(""), &out, &out), out.String())
		return out.String()
	}
	const row = `{"v":1,"at":"2025-01-01T00:00:00Z","type":"bot","did":"did:web:bot.test","reason":"it loops"}` + "\n"
	old, backup := ledgertest.File(t), ledgertest.File(t)
	require.NoError(t, os.WriteFile(old, []byte(row), 0o600))

	assert.Contains(t, run(0, "copy", old, backup), "Copied 1 row.")
	assert.Equal(t, 1, ledgertest.Verdicts(t, ledgertest.Open(t, backup)))
	assert.Contains(t, run(2, "copy", old, filepath.Dir(old)+"/./"+filepath.Base(old)), "the same ledger")

	left, err := os.ReadFile(old)
	require.NoError(t, err)
	assert.True(t, string(left) == row, "it was upgraded")
	files, err := os.ReadDir(filepath.Dir(old))
	require.NoError(t, err)
	assert.Len(t, files, 1)
}
