package bench_test

import (
	"bufio"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const day = 24 * time.Hour

// BenchmarkUpgrade compares upgrading a large ledger in format 1 with the first
// opening of the same file by release 0.2, which builds its index.
func BenchmarkUpgrade(b *testing.B) {
	release, original := testbed.Release(b, "0.2"), oldHistory(b, *large)
	linked := func() string {
		path := tempPath(b)
		require.NoError(b, os.Link(original, path))
		return path
	}
	compare(b,
		side{"upgrade", func() func() {
			path := linked()
			return func() {
				_, process := peak(func() {
					l, err := ledgerfile.OpenContext(b.Context(), path, ledgerfile.WithLogger(slog.New(slog.DiscardHandler)))
					require.NoError(b, err)
					require.NoError(b, l.Close())
				})
				info, err := os.Stat(path)
				require.NoError(b, err)
				b.ReportMetric(float64(info.Size())/1e6, "file-MB")
				b.ReportMetric(process, "peak-process-MB")
			}
		}},
		side{"index", func() func() {
			log := exec.CommandContext(b.Context(), release, "--ledger", linked(), "log", "--limit", "1")
			return func() {
				out, err := log.CombinedOutput()
				require.NoError(b, err, "%s", out)
			}
		}})
}

// oldHistory is history in format 1, where a row is an entry with a version.
func oldHistory(b *testing.B, n int) string {
	path := tempPath(b)
	f, err := os.Create(path)
	require.NoError(b, err)
	defer f.Close()
	w := bufio.NewWriter(f)
	rows, period := work(b)
	for e, err := range repeat(rows, period, n) {
		require.NoError(b, err)
		row, err := e.Encode()
		require.NoError(b, err)
		_, _ = w.WriteString(`{"v":1,` + string(row[1:]) + "\n") // Flush reports the error.
	}
	require.NoError(b, w.Flush())
	require.NoError(b, f.Sync())
	return path
}

// BenchmarkReport opens a large ledger and reports on its last week by a label, as
// the report command does. The time depends on what that week holds, so one ledger
// spans a year, and the other was written as fast as Bluesky allows.
func BenchmarkReport(b *testing.B) {
	rows, _ := work(b)
	copies := time.Duration(max(1, *large/len(rows)))
	for _, c := range []struct {
		name string
		make func(*testing.B) string
	}{
		{"year", func(b *testing.B) string { return store(b, repeat(rows, 365*day/copies, *large)) }},
		{"fastest", func(b *testing.B) string { return history(b, *large) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			path := c.make(b)
			var items int
			_, process := peak(func() {
				for b.Loop() {
					ledger := open(b, path)
					r, err := ledger.Report(b.Context(), ledgerfile.ReportOptions{Since: time.Now().Add(-7 * day), By: "source"})
					require.NoError(b, err)
					require.NoError(b, ledger.Close())
					items = r.Total.Items
				}
			})
			b.ReportMetric(float64(items), "items")
			b.ReportMetric(process, "peak-process-MB")
		})
	}
}
