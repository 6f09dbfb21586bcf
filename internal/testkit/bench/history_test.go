package bench_test

import (
	"bytes"
	"errors"
	"flag"
	"iter"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

var large = flag.Int("entries", 1_000_000, "the size of the large ledger")

// small is the size of the ledger that the large one is compared with.
const small = 1000

// pace is the time between creates that just fits Bluesky's 35,000 points a day.
const pace = 7500 * time.Millisecond

// work has a real client do 100 jobs of an agent that writes as fast as it may,
// and returns the rows that it left and the time that passed.
func work(tb testing.TB) (rows [][]byte, took time.Duration) {
	s, a, start := newStage(), author{}, time.Now()
	ctx, ledger := tb.Context(), open(tb, tempPath(tb))
	ledger.SetClock(func() time.Time { return start.Add(took) })
	client := guardedxrpc.Wrap(s.client(), guardedxrpc.WithLedger(ledger), guardedxrpc.AutoSeal())
	for job := range 100 {
		creates := 1
		switch {
		case job%50 == 7:
			bot := s.reader()
			post := bot.Post("Beep.")
			require.NoError(tb, ledger.RecordSkip(ctx, ledgerfile.Skip{Target: post.URI, Bot: bot.DID, Reason: "answers every post within a second"}))
			_, err := guardedxrpc.Send(ctx, client, batchctx.Reply(post.URI, a.text()))
			require.ErrorIs(tb, err, guardedxrpc.ErrRefused)
			creates = 0
		case job%10 == 3:
			creates = 5
			items := a.replies(s.posts(creates))
			for i := range items {
				items[i] = items[i].WithLabel("source", "subagent")
			}
			send(tb, client, items...)
		case job%10 == 5:
			send(tb, client, batchctx.Post(a.text()).WithLabel("source", "schedule"))
		default:
			require.NoError(tb, create(ctx, client, a.text(), s.posts(1)[0]))
		}
		took += time.Duration(creates) * pace
	}
	return rowsOf(tb, ledger), took
}

// rowsOf returns the JSON of each entry.
func rowsOf(tb testing.TB, l *ledgerfile.Ledger) [][]byte {
	var all bytes.Buffer
	require.NoError(tb, l.ExportEntries(tb.Context(), &all, time.Time{}, ""))
	return slices.Collect(bytes.Lines(all.Bytes()))
}

// names matches what must differ between two copies of a row: DIDs, keys, and
// the TIDs of batches, claims and records.
var names = regexp.MustCompile(`did:plc:\w{24}|\b[0-9a-f]{32}\b|\b[2-7a-z]{13}"`)

// histories holds a ledger of each size that has been asked for, since a large one
// takes minutes to make.
var histories string

func TestMain(m *testing.M) {
	var err error
	if histories, err = os.MkdirTemp("", "bskyguard-histories-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(histories)
	m.Run()
}

// history returns the path of a new copy of a ledger of n entries, which ends during this run.
// Sending them all would take too long, so it repeats the rows of work under new names.
func history(tb testing.TB, n int) string {
	kept := filepath.Join(histories, strconv.Itoa(n))
	if _, err := os.Stat(kept); err != nil {
		rows, period := work(tb)
		require.NoError(tb, os.Rename(filepath.Dir(store(tb, repeat(rows, period, n))), kept))
	}
	path := tempPath(tb)
	require.NoError(tb, os.CopyFS(filepath.Dir(path), os.DirFS(kept)))
	syncFile(tb, path)
	return path
}

// syncFile keeps the disk's work on a copy out of the times that are measured next.
func syncFile(tb testing.TB, path string) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(tb, err)
	require.NoError(tb, errors.Join(f.Sync(), f.Close()))
}

// store returns the path of a new ledger that holds entries.
func store(tb testing.TB, entries iter.Seq2[*ledger.Entry, error]) string {
	path := tempPath(tb)
	l := open(tb, path)
	var step []*ledger.Entry
	for e, err := range entries {
		require.NoError(tb, err)
		if step = append(step, e); len(step) == 10_000 {
			require.NoError(tb, (*ledger.Store)(l).Import(tb.Context(), step))
			step = nil
		}
	}
	require.NoError(tb, (*ledger.Store)(l).Import(tb.Context(), step))
	require.NoError(tb, l.Close())
	return path
}

// repeat yields n entries that end now, and are copies of rows that lie period apart.
func repeat(rows [][]byte, period time.Duration, n int) iter.Seq2[*ledger.Entry, error] {
	agent := []byte(newStage().agent().DID)
	places := make([][][]int, len(rows))
	for i, row := range rows {
		places[i] = slices.DeleteFunc(names.FindAllIndex(row, -1), func(at []int) bool { return bytes.Equal(row[at[0]:at[1]], agent) })
	}
	return func(yield func(*ledger.Entry, error) bool) {
		last, err := ledger.Decode(rows[len(rows)-1])
		if err != nil {
			yield(nil, err)
			return
		}
		shift := time.Since(last.At)
		for left := n - 1; left >= 0; left-- {
			ago, i := left/len(rows), len(rows)-1-left%len(rows)
			for _, at := range places[i] {
				rename(rows[i][at[0]:at[1]], ago)
			}
			e, err := ledger.Decode(rows[i])
			if err == nil {
				e.At = e.At.Add(shift - time.Duration(ago)*period)
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// rename overwrites four characters of a name with the number of its copy, in
// digits that a DID, a key and a TID all allow. In a TID they are those that
// change most slowly.
func rename(name []byte, number int) {
	const digits = "234567abcdef"
	name = bytes.TrimPrefix(name, []byte("did:plc:"))
	for i := 1; i <= 4; i, number = i+1, number/len(digits) {
		name[i] = digits[number%len(digits)]
	}
}

// The benchmarks mean little unless the copies are as sound as the original.
func TestHistoryIsABusyAgents(t *testing.T) {
	rows, _ := work(t)
	ledger := open(t, history(t, 3*len(rows)))
	r, err := ledger.Report(t.Context(), ledgerfile.ReportOptions{})
	require.NoError(t, err)
	bots, err := ledger.Bots(t.Context())
	require.NoError(t, err)

	require.Equal(t, 3*140, r.Total.Items)
	require.Equal(t, 3*138, r.Total.States[ledgerfile.Sent])
	require.Equal(t, 3*2, r.Total.States[ledgerfile.Refused])
	require.Len(t, bots, 3*2)
}
