package journal_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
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
			e, err := journal.Decode(row)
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
		e, err := journal.Decode(row)
		if err != nil {
			require.True(t, errors.Is(err, journal.ErrNewerFormat) || strings.Contains(err.Error(), "repair"), "%v names no remedy", err)
		}
		if e == nil {
			return
		}
		written, err := e.Encode()
		require.NoError(t, err)
		require.NotContains(t, string(written), "\n")
		again, err := journal.Decode(written)
		require.NoError(t, err)
		rewritten, err := again.Encode()
		require.NoError(t, err)
		require.Equal(t, string(written), string(rewritten))
	})
}

// Rows that were edited, or that follow a lost one, need not agree with each
// other. Whatever they say, it is the same with a checkpoint as without.
func FuzzRowsGiveTheSameReceiptsFromACheckpoint(f *testing.F) {
	for _, rows := range frozenBatches(f) {
		f.Add(slices.Concat(rows...))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		read := func(checkpoints bool) (receipts []ledgerfile.Receipt) {
			l := ledgerfile.Memory()
			l.SetClock(func() time.Time { return epoch })
			j, n := (*journal.Journal)(l), int64(0)
			for row := range bytes.Lines(content) {
				if e, _ := journal.Decode(row); e == nil {
					continue
				}
				require.NoError(t, j.AppendRows(t.Context(), n, [][]byte{journal.Trim(row)}))
				if n++; checkpoints {
					j.Spill()
				}
			}
			require.NoError(t, l.History(t.Context(), time.Time{}, func(r ledgerfile.Receipt) error {
				indexed, err := l.Receipt(t.Context(), r.Batch)
				require.NoError(t, err)
				require.NotEmpty(t, indexed.String())
				receipts = append(receipts, indexed)
				return nil
			}))
			pending, err := l.Pending(t.Context())
			require.NoError(t, err)
			unsettled, err := l.Unsettled(t.Context())
			require.NoError(t, err)
			_, err = l.Report(t.Context(), ledgerfile.ReportOptions{})
			require.NoError(t, err)
			require.NoError(t, l.Export(t.Context(), io.Discard, time.Time{}))
			return slices.Concat(receipts, pending, unsettled)
		}
		require.Equal(t, read(false), read(true))
	})
}
