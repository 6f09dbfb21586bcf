package journal_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/journal/filestore"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	agent  = syntax.DID("did:web:agent.test")
	secret = "words that only the ledger may hold"
)

var epoch = time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)

func open(t *testing.T, location string) *journal.Journal {
	j := (*journal.Journal)(ledgertest.Open(t, location))
	j.SetClock(func() time.Time { return epoch })
	return j
}

func batchID(n int) string { return fmt.Sprint("batch", n) }
func parent(n int) string  { return fmt.Sprint("at://did:web:reader.test/app.bsky.feed.post/", n) }

// work appends the rows of the jobs from from up to to. A job stops at a step
// that depends on its number, and a later job may take the next.
func work(t *testing.T, j *journal.Journal, from, to int) {
	var entries []journal.Entry
	for n := from; n < to; n++ {
		random := rand.New(rand.NewPCG(7, uint64(n)))
		op := operation.Op{Action: operation.Create, Collection: operation.Posts, RKey: fmt.Sprint(n), Record: fmt.Appendf(nil, `{"text":"%s %d"}`, secret, n)}
		key := fmt.Sprint("key", n%50)
		entries = append(entries,
			journal.Entry{Type: journal.TypeSeal, Batch: batchID(n), Account: agent, TTL: 60_000, Approval: n%9 == 0, Auto: key, Drafts: []journal.Draft{{Op: op, Key: key}}},
			journal.Entry{Type: []journal.Type{journal.TypeBot, journal.TypeBot, journal.TypeClear}[n%3], DID: ledgertest.DID(random.IntN(50)), Reason: secret})
		if n%9 != 0 {
			entries = append(entries, journal.Entry{Type: journal.TypeClaim, Batch: batchID(n), Claim: batchID(n), Account: agent,
				Writes: []journal.Write{{Op: op, Key: key, Kind: batchctx.KindReply, Parent: parent(random.IntN(50))}}})
		}
		old := max(0, n-random.IntN(4)*random.IntN(20))
		next := journal.Entry{Type: journal.TypeOutcome, Batch: batchID(old), Claim: batchID(old), Items: []int{0}, State: journal.Failed}
		switch random.IntN(6) {
		case 0:
			next.Type, next.State = journal.TypeRetry, ""
		case 1, 2, 3:
			next.State, next.Results = journal.Sent, []operation.Result{{URI: fmt.Sprint("at://reply/", old)}}
		}
		entries = append(entries, next)
	}
	require.NoError(t, j.Append(t.Context(), entries...))
}

// states returns the answer to every question, and the tables without the
// places of rows, which differ between stores.
func states(t *testing.T, j *journal.Journal, jobs int) (all []string) {
	note := func(values ...any) { all = append(all, fmt.Sprintf("%+v", values)) }
	require.NoError(t, j.Update(t.Context(), func(tx *journal.Tx) error {
		for _, it := range tx.Tables(t) {
			note(it.Key)
		}
		note(tx.Bots(), tx.Spent(agent, time.Hour), tx.Fits(agent, time.Hour, 30), len(tx.Open(journal.Unknown)), len(tx.Open(journal.AwaitingApproval)))
		note(slices.Collect(tx.Recent(agent, func(*journal.Claim, *journal.Write) bool { return false })))
		for n := range jobs {
			b, err := tx.Batch(batchID(n))
			require.NoError(t, err)
			note(b.State(0, tx.Now), b.Items[0].Result, tx.Claim(b.ID) != nil && tx.Claim(b.ID).InFlight())
		}
		for n := range 50 {
			key := fmt.Sprint("key", n)
			note(tx.Verdict(ledgertest.DID(n)))
			note(tx.Twin(agent, key))
			note(tx.Answered(agent, parent(n), nil))
			note(len(tx.Unknown(agent, key)), tx.LatestAuto(key) != nil)
		}
		return nil
	}))
	return all
}

// unindexed returns a journal of the same rows that has never had a checkpoint.
func unindexed(t *testing.T, j *journal.Journal) *journal.Journal {
	plain := journal.WithoutStoredIndex(new(journal.Memory))
	plain.SetClock(j.Now)
	_, err := ledgerfile.Copy(t.Context(), (*ledgerfile.Ledger)(plain), (*ledgerfile.Ledger)(j))
	require.NoError(t, err)
	return plain
}

func unsaved(t *testing.T, j *journal.Journal) (rows int64) {
	require.NoError(t, j.View(t.Context(), func(tx *journal.Tx) error { rows = tx.Unsaved(); return nil }))
	return rows
}

func TestStatesAreEqualWithAndWithoutTheIndex(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		writers := []*journal.Journal{open(t, location), open(t, location), open(t, location)}
		for n, j := range writers {
			j.SaveEvery([]int64{1, 40, 1 << 40}[n]) // The last is like a release without an index.
		}
		for n := 0; n < 200; n += 5 {
			work(t, writers[n/5%3], n, n+5)
		}
		plain := unindexed(t, writers[0])
		want := states(t, plain, 200)
		for _, j := range append(writers, open(t, location)) {
			assert.Equal(t, want, states(t, j, 200))
		}
		assert.Less(t, unsaved(t, open(t, location)), int64(40), "a new process starts at the checkpoint")

		plain.Spill()
		assert.Zero(t, unsaved(t, plain))
		assert.Equal(t, want, states(t, plain, 200), "with its pages in memory")
	})
}

func TestConcurrentWritersKeepOneIndex(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		var wg sync.WaitGroup
		for process := range 3 {
			j := open(t, location)
			j.SaveEvery(8)
			for goroutine := range 4 {
				wg.Go(func() {
					for n := range 10 {
						job := (process*4+goroutine)*10 + n
						work(t, j, job, job+1)
					}
				})
			}
		}
		wg.Wait()
		j := open(t, location)
		assert.Equal(t, states(t, unindexed(t, j), 120), states(t, j, 120))
	})
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestAnIndexThatIsWrongIsNeverBelieved(t *testing.T) {
	path, other := ledgertest.File(t), ledgertest.File(t)
	work(t, open(t, other), 1, 61)
	work(t, open(t, path), 0, 40)
	stale := read(t, path+".index")
	work(t, open(t, path), 40, 80)
	sound, want := read(t, path+".index"), states(t, unindexed(t, open(t, path)), 80)
	assert.NotContains(t, string(sound), secret)

	cases := map[string][]byte{
		"empty": nil, "stale": stale, "another ledger's": read(t, other+".index"), "truncated": sound[:len(sound)-100],
		"zeros after its head": append(slices.Clone(sound[:512]), make([]byte, len(sound))...),
	}
	for at := 10; at < len(sound); at += 2999 {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1
		cases[fmt.Sprint("flipped at ", at)] = flipped
	}
	for name, index := range cases {
		require.NoError(t, os.WriteFile(path+".index", index, 0o600))
		require.Equal(t, want, states(t, open(t, path), 80), name)
		require.Zero(t, unsaved(t, open(t, path)), name)
	}
}

func TestTheIndexCanGoAtAnyTime(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		work(t, open(t, location), 0, 80)
		running := open(t, location)
		if strings.Contains(location, "://") {
			require.NoError(t, ledgertest.Exec(location, `DELETE FROM bskyguard_index`))
		} else {
			require.NoError(t, os.Remove(location+".index"))
		}
		require.NoError(t, running.Update(t.Context(), func(tx *journal.Tx) error {
			assert.NotEmpty(t, tx.Bots())
			tx.Append(journal.Entry{Type: journal.TypeSkip})
			return nil
		}))
		assert.EqualValues(t, 1, unsaved(t, open(t, location)))
		assert.Equal(t, states(t, unindexed(t, running), 80), states(t, running, 80))
	})
}

func TestAnIndexThatCannotBeWrittenIsDoneWithout(t *testing.T) {
	path := ledgertest.File(t)
	require.NoError(t, os.Mkdir(path+".index", 0o700))
	j := open(t, path)
	work(t, j, 0, 60)
	j.Spill()
	work(t, j, 60, 80)
	assert.Equal(t, states(t, unindexed(t, j), 80), states(t, j, 80))

	require.NoError(t, os.Remove(path+".index"))
	j.Spill()
	assert.Zero(t, unsaved(t, open(t, path)))
	assert.Equal(t, states(t, j, 80), states(t, open(t, path), 80))
}

func TestTheIndexDoesNotKeepItsWaste(t *testing.T) {
	path := ledgertest.File(t)
	j := open(t, path)
	work(t, j, 0, 80)
	reader := open(t, path)
	require.NoError(t, os.Truncate(path+".index", 8<<20))
	work(t, j, 80, 160)
	assert.Less(t, len(read(t, path+".index")), 1<<20)
	assert.Equal(t, states(t, unindexed(t, j), 160), states(t, reader, 160))
}

func TestDamageBeforeTheCheckpointIsFoundWhenItsRowIsRead(t *testing.T) {
	path := ledgertest.File(t)
	work(t, open(t, path), 0, 80)
	work(t, open(t, path), 80, 81)
	require.NoError(t, os.WriteFile(path, append([]byte(`{"v":1,"at":"#`), read(t, path)[14:]...), 0o600))

	j := open(t, path)
	_, err := j.Batch(t.Context(), batchID(0))
	require.Error(t, err)
	assert.ErrorContains(t, j.Append(t.Context(), journal.Entry{Type: journal.TypeSkip}), "line 1: damaged row")
}

// watched calls its functions before a scan, and before a commit.
type watched struct {
	journal.Store
	scan, commit func()
}

type watchedLock struct {
	journal.Lock
	commit func()
}

func (w *watched) Scan(ctx context.Context, n int64, visit func(journal.Row) error) error {
	w.scan()
	return w.Store.Scan(ctx, n, visit)
}

func (w *watched) Next(ctx context.Context, from journal.Mark) ([]journal.Row, journal.Lock, error) {
	rows, lock, err := w.Store.Next(ctx, from)
	if lock != nil {
		lock = watchedLock{lock, w.commit}
	}
	return rows, lock, err
}

func (l watchedLock) Commit(ctx context.Context) error {
	l.commit()
	return l.Lock.Commit(ctx)
}

func watch(t *testing.T, path string) (*journal.Journal, *watched) {
	store, err := filestore.Open(path)
	require.NoError(t, err)
	w := &watched{store, func() {}, func() {}}
	return journal.New(w), w
}

func TestOthersWriteWhileTheIndexIsBuiltAgain(t *testing.T) {
	path := ledgertest.File(t)
	other := open(t, path)
	work(t, other, 0, 80)
	j, w := watch(t, path)
	unsaved(t, j)
	require.NoError(t, os.Remove(path+".index"))
	w.scan = func() {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		assert.NoError(t, (*ledgerfile.Ledger)(other).MarkBot(ctx, agent, "meanwhile"))
	}

	skipUnlessBot := func(tx *journal.Tx) error {
		if v, _ := tx.Verdict(agent); !v.Bot {
			tx.Append(journal.Entry{Type: journal.TypeSkip})
		}
		return nil
	}
	assert.ErrorContains(t, j.Update(t.Context(), skipUnlessBot), "try again", "what it decided is out of date")
	require.NoError(t, j.Update(t.Context(), skipUnlessBot))
	assert.NotContains(t, string(read(t, path)), `"skip"`)
}
