package ledgertest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// AwkwardText is what a store is most likely to choke on or to change.
const AwkwardText = "NUL \x00, the escape \\u0000, both \\\x00, 日本語 👩‍👩‍👧, \"quotes\" '); DROP TABLE x; -- {a,b} NULL\r\n\u2028\ufeff$1"

// DID returns the DID of the nth account.
func DID(n int) syntax.DID { return syntax.DID(fmt.Sprintf("did:web:bot%d.test", n)) }

// MarkBots records verdicts on the accounts from from up to to, in one write.
func MarkBots(t testing.TB, l *ledgerfile.Ledger, from, to int, reason string) {
	t.Helper()
	var marks []ledgerfile.BotMark
	for n := from; n < to; n++ {
		marks = append(marks, ledgerfile.BotMark{DID: DID(n), Reason: reason})
	}
	require.NoError(t, l.MarkBots(t.Context(), marks...))
}

// Verdicts returns how many bot verdicts stand.
func Verdicts(t testing.TB, l *ledgerfile.Ledger) (n int) {
	t.Helper()
	bots, err := l.Bots(t.Context())
	require.NoError(t, err)
	for _, v := range bots {
		n += v.Count
	}
	return n
}

// Rows returns the JSON of a ledger's entries.
func Rows(t testing.TB, l *ledgerfile.Ledger) (rows []string) {
	t.Helper()
	require.NoError(t, (*ledger.Store)(l).Entries(t.Context(), func(e *ledger.Entry) error {
		row, err := e.Encode()
		rows = append(rows, string(row))
		return err
	}))
	return rows
}

// Hold takes l's lock and stalls. Calling finish lets it go on to record a bot
// verdict, and returns the result of that.
func Hold(t testing.TB, l *ledgerfile.Ledger) (finish func() error) {
	t.Helper()
	held, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		done <- (*ledger.Store)(l).Update(t.Context(), func(tx *ledger.Tx) error {
			close(held)
			<-release
			tx.Append(ledger.Entry{Type: ledger.TypeBot, DID: "did:web:holder.test", Reason: "held the lock"})
			return nil
		})
	}()
	select {
	case <-held:
	case err := <-done:
		require.NoError(t, err)
	}
	finish = sync.OnceValue(func() error { close(release); return <-done })
	t.Cleanup(func() { _ = finish() })
	return finish
}

// Import appends entries that are given as JSON Lines.
func Import(t testing.TB, l *ledgerfile.Ledger, lines string) {
	t.Helper()
	require.NoError(t, TryImport(l, lines))
}

// TryImport is [Import] for a caller with no test at hand.
func TryImport(l *ledgerfile.Ledger, lines string) error {
	var entries []*ledger.Entry
	for line := range strings.Lines(lines) {
		e, err := ledger.Decode([]byte(line))
		if err != nil {
			return err
		}
		entries = append(entries, e)
	}
	return (*ledger.Store)(l).Import(context.Background(), entries)
}

// Bytes returns all that the ledger file at path and the files beside it hold.
func Bytes(t testing.TB, path string) string {
	t.Helper()
	names, err := filepath.Glob(path + "*")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	var all []byte
	for _, name := range names {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		all = append(all, data...)
	}
	return string(all)
}

// Damage replaces every old in a ledger file that nobody has open with changed, which
// is as long.
func Damage(t testing.TB, path, old, changed string) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, strings.Contains(string(data), old) && len(old) == len(changed))
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(data), old, changed)), 0o600))
}
