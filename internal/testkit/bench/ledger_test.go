package bench_test

import (
	"bufio"
	"os"
	"runtime"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const million = 1_000_000

// BenchmarkLedgerSize compares Send of one reply with 1,000,000 rows and with 1,000.
func BenchmarkLedgerSize(b *testing.B) {
	s := newStage()
	with := func(name string, rows int) side {
		client, a := guard(s.client(), open(b, history(b, rows))), author{}
		return side{name, func() func() {
			items := a.replies(s.posts(1))
			return func() { send(b, client, items...) }
		}}
	}
	compare(b, with("million", million), with("thousand", 1000))
}

// BenchmarkFirstOpen compares building the index of 1,000,000 rows with decoding
// them, and the cost of a row with its cost in a ledger of 100,000.
func BenchmarkFirstOpen(b *testing.B) {
	large, small := history(b, million), history(b, million/10)
	build := func(path string) {
		require.NoError(b, os.RemoveAll(path+".index"))
		open(b, path)
	}
	opening := side{"open", ready(func() { build(large) })}
	b.Run("decode", func(b *testing.B) {
		compare(b, opening, side{"decode", ready(func() { decode(b, large) })})

		require.NoError(b, os.Remove(large+".index"))
		before := held()
		ledger := open(b, large)
		b.ReportMetric(held()-before, "held-MB")
		runtime.KeepAlive(ledger)
		for unit, path := range map[string]string{"file-MB": large, "index-MB": large + ".index"} {
			info, err := os.Stat(path)
			require.NoError(b, err)
			b.ReportMetric(float64(info.Size())/1e6, unit)
		}
	})
	b.Run("linear", func(b *testing.B) {
		compare(b, opening, side{"ten-tenths", ready(func() {
			for range 10 {
				build(small)
			}
		})})
	})
}

// decode is the least that any reader does: each line into a struct, with the
// decoder that the ledger uses, keeping nothing.
func decode(b *testing.B, path string) {
	f, err := os.Open(path)
	require.NoError(b, err)
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 256<<10), 0)
	for lines.Scan() {
		if err := json.Unmarshal(lines.Bytes(), new(journal.Entry)); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, lines.Err())
}

// BenchmarkReport opens 1,000,000 rows and reports on them by a label, as the
// report command does.
func BenchmarkReport(b *testing.B) {
	path := history(b, million)
	open(b, path) // This builds the index.
	heap, process := peak(func() {
		for b.Loop() {
			r, err := open(b, path).Report(b.Context(), ledgerfile.ReportOptions{By: "source"})
			require.NoError(b, err)
			b.ReportMetric(float64(r.Total.Items), "items")
		}
	})
	b.ReportMetric(heap, "peak-held-MB")
	b.ReportMetric(process, "peak-process-MB")
}
