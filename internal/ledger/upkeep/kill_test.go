package upkeep_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/upkeep"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

const jobVariable = "BSKYGUARD_TEST_UPKEEP"

// A job erases a person or else compacts.
type job struct {
	Ledger, Archives string
	Erase            syntax.DID `json:",omitempty"`
}

func (j job) run(t *testing.T, o upkeep.Options) (err error) {
	l := (*ledger.Store)(ledgertest.Open(t, j.Ledger))
	defer l.Close()
	if j.Erase != "" {
		_, err = upkeep.Erase(t.Context(), l, j.Erase, nil, o)
	} else {
		_, err = upkeep.Compact(t.Context(), l, time.Now(), filepath.Join(j.Archives, l.NewID()+".db"), o)
	}
	return err
}

// TestChild is the process that gets killed.
func TestChild(t *testing.T) {
	if os.Getenv(jobVariable) == "" {
		t.Skip("run by other tests")
	}
	var j job
	require.NoError(t, json.Unmarshal([]byte(os.Getenv(jobVariable)), &j))
	require.NoError(t, j.run(t, upkeep.Options{Progress: sync.OnceFunc(func() { fmt.Println("begun") })}))
}

// killAndFinish runs j in another process, kills that a while after it has begun, and
// runs j again.
func (j job) killAndFinish(t *testing.T, after time.Duration) {
	encoded, err := json.Marshal(j)
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$")
	child.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	said, _ := bufio.NewReader(out).ReadString('\n')
	time.Sleep(after)
	_ = child.Process.Kill()
	_ = child.Wait()
	require.Equal(t, "begun\n", said)
	// A server may still be committing for the dead process.
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, j.run(t, upkeep.Options{})) }, 20*time.Second, 5*time.Millisecond)
}

// killTimes are spread over the length of a job.
func killTimes() (times []time.Duration) {
	for i := 0; i < 8; i += ledgertest.Size(3, 1) {
		times = append(times, time.Duration(i*i)*700*time.Microsecond)
	}
	return times
}

// keepMarking records verdicts through the agent's open ledger until stop, which
// returns how many.
func (s *shop) keepMarking() (stop func() int) {
	quit, count := make(chan struct{}), make(chan int)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-quit:
				count <- n
				return
			case <-time.After(5 * time.Millisecond):
				assert.NoError(s.t, s.ledger.MarkBot(context.Background(), ledgertest.DID(n), "meanwhile"))
			}
		}
	}()
	stop = sync.OnceValue(func() int { close(quit); return <-count })
	s.t.Cleanup(func() { stop() })
	return stop
}

func TestAKilledCompactionNeitherLosesNorDoublesARow(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		j, stop := job{Ledger: s.location, Archives: t.TempDir()}, s.keepMarking()
		var sent []string
		for _, after := range killTimes() {
			sent = append(sent, s.send(batchctx.Post(fmt.Sprint("Post ", len(sent)))).Batch)
			j.killAndFinish(t, after)
		}
		assert.Equal(t, stop(), ledgertest.Verdicts(t, s.ledger))

		assert.Empty(t, receipts(t, s.ledger))
		files, err := filepath.Glob(filepath.Join(j.Archives, "*.db"))
		require.NoError(t, err)
		var archived []string
		for _, name := range files {
			archive := s.open(name)
			assert.Len(t, ledgertest.Rows(t, archive), 3*len(receipts(t, archive)))
			for id := range receipts(t, archive) {
				archived = append(archived, id)
			}
		}
		assert.ElementsMatch(t, sent, archived)
	})
}

func TestAKilledErasureLosesNothingElse(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		j, stop, sent := job{Ledger: s.location, Erase: s.alice.DID}, s.keepMarking(), 0
		for _, after := range killTimes() {
			s.send(batchctx.Reply(s.alice.Post("Well?").URI, "A zebra"))
			s.wait(2 * time.Hour)
			sent++
			j.killAndFinish(t, after)
			assert.NotContains(t, s.everything(), "zebra")
		}
		assert.Equal(t, stop(), ledgertest.Verdicts(t, s.ledger))
		all := receipts(t, s.ledger)
		assert.Len(t, all, sent)
		for _, r := range all {
			assert.NotEmpty(t, r.Items[0].URI)
		}
	})
}

// A kill between the two commits of a step leaves its batches in both places.
func TestABatchThatIsInTheLedgerAndItsArchiveEndsUpInOne(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	batch := s.send(batchctx.Post("Old.")).Batch
	s.wait(10 * day)
	killed := ledgertest.File(t)
	ledgertest.Import(t, s.open(killed), strings.Join(ledgertest.Rows(t, s.ledger), "\n"))
	require.NoError(t, s.command().Append(t.Context(), ledger.Entry{Type: ledger.TypeArchive, Target: killed}))

	assert.Contains(t, receipts(t, s.open(s.compact().Archive)), batch)
	assert.Empty(t, ledgertest.Rows(t, s.open(killed)))
}
