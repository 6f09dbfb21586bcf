package journal_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestNewTypeLeavesOldRowsWhole(t *testing.T) {
	frozen, err := os.ReadFile("../../ledgerfile/testdata/format1.jsonl")
	require.NoError(t, err)
	path := ledgertest.File(t)
	require.NoError(t, os.WriteFile(path, frozen, 0o600))

	t.Run("in the release that adds it", func(t *testing.T) {
		journal.AddType(t, "novelty", 2)
		j := (*journal.Journal)(ledgertest.Open(t, path))
		require.NoError(t, j.Append(t.Context(), journal.Entry{Type: "novelty"}, journal.Entry{Type: journal.TypeSkip}))
		losses, err := ledgerfile.Repair(t.Context(), path)
		require.NoError(t, err)
		assert.Empty(t, losses)

		content, err := os.ReadFile(path)
		require.NoError(t, err)
		added, whole := strings.CutPrefix(string(content), string(frozen))
		require.True(t, whole)
		assert.Regexp(t, `^\{"v":2,.*"novelty"\}\n\{"v":1,.*"skip"\}\n$`, added)
	})

	_, err = ledgerfile.Repair(t.Context(), path)
	assert.ErrorIs(t, err, ledgerfile.ErrNewerFormat, "a release without the type stops, and takes it for no damage")
}
