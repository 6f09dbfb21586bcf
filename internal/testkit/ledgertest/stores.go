// Package ledgertest gives tests a ledger in each kind of store. Its own tests
// are the suite that every store must pass.
package ledgertest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

// An Opener opens the same ledger each time, as another process would.
type Opener func() *ledgerfile.Ledger

// Each runs test on a new ledger in a file and in PostgreSQL. A ledger in memory runs the
// same code as a file, and most other tests use one.
func Each(t *testing.T, test func(*testing.T, Opener)) {
	EachShared(t, func(t *testing.T, location string) {
		test(t, func() *ledgerfile.Ledger { return Open(t, location) })
	})
}

// EachShared runs test with the location of a new ledger in each store that
// processes can share.
func EachShared(t *testing.T, test func(t *testing.T, location string)) {
	t.Run("file", func(t *testing.T) { test(t, File(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// Size returns full where the reference network runs, as it does in CI, and otherwise
// small. It is for a test whose cost is its size.
func Size(small, full int) int {
	if _, ok := testbed.Reference(); ok {
		return full
	}
	return small
}

// File returns a path at which there is no ledger yet.
func File(t testing.TB) string { return filepath.Join(t.TempDir(), "ledger.jsonl") }

// Open opens the ledger at a path or URL until the test ends.
func Open(t testing.TB, location string) (l *ledgerfile.Ledger) {
	t.Helper()
	var err error
	if strings.Contains(location, "://") {
		l, err = pgstore.Open(t.Context(), location)
	} else {
		l, err = ledgerfile.Open(location)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}
