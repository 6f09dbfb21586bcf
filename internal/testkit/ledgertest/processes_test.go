package ledgertest_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A job is what a child process is to do.
type job struct {
	Ledger string
	Hold   bool // take the lock and keep it
	Marks  int  // record this many verdicts, one by one

	Batch string // resume it
	Host  string
	Auth  *xrpc.AuthInfo
}

const jobVariable = "BSKYGUARD_TEST_JOB"

// TestChild is the other process. It says when it is ready, and goes on when
// its input ends.
func TestChild(t *testing.T) {
	if os.Getenv(jobVariable) == "" {
		t.Skip("run by other tests")
	}
	var j job
	require.NoError(t, json.Unmarshal([]byte(os.Getenv(jobVariable)), &j))
	l := ledgertest.Open(t, j.Ledger)
	if j.Hold {
		ledgertest.Hold(t, l)
	}
	fmt.Println("ready")
	_, err := io.Copy(io.Discard, os.Stdin)
	require.NoError(t, err)

	for n := range j.Marks {
		require.NoError(t, l.MarkBot(t.Context(), ledgertest.DID(n), "racing"))
	}
	if j.Batch != "" {
		client := guardedxrpc.New(&xrpc.Client{Host: j.Host, Auth: j.Auth}, guardedxrpc.WithLedger(l))
		if _, err := client.Resume(t.Context(), j.Batch); err != nil {
			// A rival's request was still on its way.
			require.ErrorIs(t, err, guardedxrpc.ErrOutcomeUnknown)
		}
	}
}

type child struct {
	*exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
	stderr bytes.Buffer
}

// start returns n children that are ready for j.
func start(t *testing.T, n int, j job) (children []*child) {
	encoded, err := json.Marshal(j)
	require.NoError(t, err)
	for range n {
		c := &child{Cmd: exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$")}
		c.Env, c.Stderr = append(os.Environ(), jobVariable+"="+string(encoded)), &c.stderr
		c.stdin, err = c.StdinPipe()
		require.NoError(t, err)
		stdout, err := c.StdoutPipe()
		require.NoError(t, err)
		c.stdout = bufio.NewReader(stdout)
		require.NoError(t, c.Start())
		children = append(children, c)
	}
	for _, c := range children {
		if line, _ := c.stdout.ReadString('\n'); line != "ready\n" {
			c.wait(t)
			t.FailNow()
		}
	}
	return children
}

func (c *child) wait(t *testing.T) {
	out, _ := io.ReadAll(c.stdout)
	assert.NoError(t, c.Wait(), "%s%s", out, &c.stderr)
}

func racers() int { return ledgertest.Size(3, 8) }

// race lets several processes loose on j together.
func race(t *testing.T, j job) {
	children := start(t, racers(), j)
	for _, c := range children {
		c.stdin.Close()
	}
	for _, c := range children {
		c.wait(t)
	}
}

func TestSeveralProcessesSendABatchOnce(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		s, l := ledgertest.NewStory(t), ledgertest.Open(t, location)
		items := slices.Concat(s.Messages(20), batchctx.Thread(s.Question, "It is small.", "And quick."), []batchctx.Item{batchctx.Post("Hello.")})
		batch, err := s.Client(l).Seal(t.Context(), items...)
		require.NoError(t, err)

		race(t, job{Ledger: location, Batch: batch.ID(), Host: s.PDS.URL(), Auth: s.Agent.Client().Auth})

		assert.ElementsMatch(t, ledgertest.MessageTexts(20), s.Received())
		assert.Len(t, s.Agent.Posts(), 3)
		assert.Equal(t, slices.Repeat([]ledgerfile.State{ledgerfile.Sent}, len(items)), ledgertest.States(t, l, batch.ID()))
	})
}

func TestSeveralProcessesStartALedgerAndLoseNoRow(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		race(t, job{Ledger: location, Marks: 25})
		assert.Equal(t, racers()*25, ledgertest.Verdicts(t, ledgertest.Open(t, location)))
	})
}

func TestAKilledProcessFreesTheLock(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		l := ledgertest.Open(t, location)
		holder := start(t, 1, job{Ledger: location, Hold: true})[0]
		require.NoError(t, holder.Process.Kill())
		require.Error(t, holder.Wait())

		ledgertest.MarkBots(t, l, 0, 2, "afterwards")
		assert.Equal(t, 2, ledgertest.Verdicts(t, l))
	})
}
