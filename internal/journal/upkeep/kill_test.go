package upkeep_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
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
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/journal/upkeep"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

const jobVariable = "BSKYGUARD_TEST_UPKEEP"

// A job erases a person or else compacts, and says when it comes to a step.
type job struct {
	Ledger, Archives, Step string
	Erase                  syntax.DID `json:",omitempty"`
	Wait                   bool       // at that step
}

func (j job) run(t *testing.T, at func(string)) (err error) {
	l := watched{(*journal.Journal)(ledgertest.Open(t, j.Ledger)), at}
	if j.Erase != "" {
		_, err = upkeep.Erase(t.Context(), l, upkeep.Person{DID: j.Erase}, upkeep.Options{})
	} else {
		_, err = upkeep.Compact(t.Context(), l, time.Now(), filepath.Join(j.Archives, l.NewID()+".jsonl"), upkeep.Options{})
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
	require.NoError(t, j.run(t, func(step string) {
		if step == j.Step {
			if fmt.Println(step); j.Wait {
				_, _ = io.Copy(io.Discard, os.Stdin)
			}
		}
	}))
}

// kill runs j in another process, and kills that a while after it comes to j.Step.
func (j job) kill(t *testing.T, after time.Duration) {
	encoded, err := json.Marshal(j)
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$")
	child.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	_, err = child.StdinPipe()
	require.NoError(t, err)
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	said, _ := bufio.NewReader(out).ReadString('\n')
	time.Sleep(after)
	_ = child.Process.Kill()
	_ = child.Wait()
	require.Equal(t, j.Step+"\n", said)
}

// finish runs j to its end. A database takes a moment to notice a dead client.
func (j job) finish(t *testing.T) {
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, j.run(t, func(string) {})) }, 20*time.Second, 5*time.Millisecond)
}

// eachKill calls round with a kill at each step, and then with some that fall
// where they may within the commit.
func eachKill(t *testing.T, j job, round func(kill func())) {
	for _, j.Step = range []string{"write", "lock", "commit", "committed"} {
		j.Wait = true
		round(func() { j.kill(t, 0) })
	}
	j.Step, j.Wait = "commit", false
	for i := range 6 {
		round(func() { j.kill(t, time.Duration(i*i)*150*time.Microsecond) })
	}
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
		eachKill(t, j, func(kill func()) {
			sent = append(sent, s.send(batchctx.Post(fmt.Sprint("Post ", len(sent)))).Batch)
			kill()
			j.finish(t)
		})
		assert.Equal(t, stop(), ledgertest.Verdicts(t, s.ledger))

		assert.Empty(t, receipts(t, s.ledger))
		files, err := filepath.Glob(filepath.Join(j.Archives, "*"))
		require.NoError(t, err)
		var archived []string
		for _, name := range files {
			require.True(t, strings.HasSuffix(name, ".jsonl"), name)
			archive := s.open(name)
			assert.Len(t, ledgertest.Rows(t, archive), 3)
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
		eachKill(t, j, func(kill func()) {
			s.send(batchctx.Reply(s.alice.Post("Well?").URI, "A zebra"))
			s.wait(2 * time.Hour)
			sent++
			kill()
			j.finish(t)
			assert.NotContains(t, s.everything(), "zebra")
		})
		assert.Equal(t, stop(), ledgertest.Verdicts(t, s.ledger))
		all := receipts(t, s.ledger)
		assert.Len(t, all, sent)
		for _, r := range all {
			assert.NotEmpty(t, r.Items[0].URI)
		}
	})
}
