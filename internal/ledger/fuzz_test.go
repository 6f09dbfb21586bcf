package ledger_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// frozenBatches returns the rows of the frozen ledgers, a batch at a time.
func frozenBatches(f *testing.F) map[string][][]byte {
	paths, err := filepath.Glob("../../ledgerfile/testdata/format*.jsonl")
	require.NoError(f, err)
	batches := map[string][][]byte{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(f, err)
		for row := range bytes.Lines(content) {
			e, err := ledger.Decode(row)
			require.NoError(f, err)
			batches[e.Batch] = append(batches[e.Batch], row)
		}
	}
	require.NotEmpty(f, batches)
	return batches
}

func FuzzARowIsWrittenAsItWasRead(f *testing.F) {
	for _, rows := range frozenBatches(f) {
		for _, row := range rows {
			f.Add(row)
		}
	}
	f.Fuzz(func(t *testing.T, row []byte) {
		e, err := ledger.Decode(row)
		if err != nil {
			return
		}
		written, err := e.Encode()
		require.NoError(t, err)
		require.NotContains(t, string(written), "\n")
		again, err := ledger.Decode(written)
		require.NoError(t, err)
		rewritten, err := again.Encode()
		require.NoError(t, err)
		require.Equal(t, string(written), string(rewritten))
	})
}

// Entries that follow a lost one need not agree with each other. Whatever they say,
// the derived tables are the same whether they came one at a time or all at once.
func FuzzEntriesGiveTheSameAnswersHoweverTheyArrive(f *testing.F) {
	for _, rows := range frozenBatches(f) {
		f.Add(slices.Concat(rows...))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		var rows []string
		for row := range strings.Lines(string(content)) {
			if _, err := ledger.Decode([]byte(row)); err == nil {
				rows = append(rows, strings.TrimSpace(row)+"\n")
			}
		}
		read := func(imports ...string) []any {
			l := ledgerfile.Memory()
			defer l.Close()
			l.SetClock(func() time.Time { return time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC) })
			for _, lines := range imports {
				ledgertest.Import(t, l, lines)
			}
			pending, err := l.Pending(t.Context())
			require.NoError(t, err)
			unsettled, err := l.Unsettled(t.Context())
			require.NoError(t, err)
			counts, err := l.Counts(t.Context())
			require.NoError(t, err)
			_, err = l.Report(t.Context(), ledgerfile.ReportOptions{})
			require.NoError(t, err)
			require.NoError(t, l.Export(t.Context(), io.Discard, time.Time{}))
			return []any{pending, unsettled, counts}
		}
		require.Equal(t, read(rows...), read(strings.Join(rows, "")))
	})
}
