package filestore

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
)

func TestARewriteExcusesItsOwnLossAndNoLaterOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	store, err := Open(path)
	require.NoError(t, err)
	running := journal.New(store)
	skip := func(reason string) error {
		return running.Append(t.Context(), journal.Entry{Type: journal.TypeSkip, Reason: reason})
	}
	require.NoError(t, skip("kept"))
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, skip("left out"))

	require.NoError(t, os.WriteFile(path+".next", kept, 0o600))
	require.NoError(t, replace(store.path, path+".next"))
	require.NoError(t, skip("afterwards"))

	require.NoError(t, os.Truncate(path, int64(len(kept))))
	assert.ErrorIs(t, skip("too late"), errRowsGone)
}
