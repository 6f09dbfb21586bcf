package ledgerfile_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

// The limit on a file's size stands in for a full disk: a write is cut short.
func TestFileOnAFullDiskCanBeRead(t *testing.T) {
	path := ledgertest.File(t)
	l := ledgertest.Open(t, path)
	ledgertest.MarkBots(t, l, 0, 2, "kept")
	before := readLedgerFile(t, path)
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	// The limit is the whole process's, so it is far above any other test's file.
	const room = 8 << 20
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: limit.Max}))
	err := l.MarkBot(t.Context(), ledgertest.DID(2), strings.Repeat("x", room))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))

	assert.ErrorIs(t, err, syscall.EFBIG)
	assert.True(t, before == readLedgerFile(t, path), "the part that fitted was taken back")
	assert.Equal(t, 2, ledgertest.Verdicts(t, l))
	ledgertest.MarkBots(t, l, 2, 3, "afterwards")
	assert.Equal(t, 3, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
}

// Linux takes any write to the null device and refuses to sync it, so only a
// ledger that really syncs gets this error.
func TestFileIsSyncedBeforeACallReturns(t *testing.T) {
	path := ledgertest.File(t)
	l := ledgertest.Open(t, path)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Symlink(os.DevNull, path))

	assert.ErrorIs(t, l.MarkBot(t.Context(), ledgertest.DID(0), "never durable"), syscall.EINVAL)
	_, err := l.Bots(t.Context())
	assert.ErrorContains(t, err, "a sync failed, so it must be opened again")
}
