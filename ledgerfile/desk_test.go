package ledgerfile_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// desk is an agent and its owner, each with a handle on one ledger file, and a
// clock that stands still until it is told to move.
type desk struct {
	*testing.T
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	client        *guardedxrpc.Client
	agents, owner *ledgerfile.Ledger

	path    string
	elapsed atomic.Int64
	texts   int
}

func newDesk(t *testing.T, opts ...guardedxrpc.Option) *desk {
	d := &desk{T: t, pds: mockpds.New(t), path: filepath.Join(t.TempDir(), "ledger.jsonl")}
	d.agent, d.reader = d.pds.Account("agent.test"), d.pds.Account("reader.test")
	d.agents, d.owner = d.open(), d.open()
	d.configure(opts...)
	return d
}

func (d *desk) open() *ledgerfile.Ledger {
	l, err := ledgerfile.Open(d.path)
	require.NoError(d, err)
	d.Cleanup(func() { l.Close() })
	l.SetClock(d.now)
	return l
}

func (d *desk) configure(opts ...guardedxrpc.Option) {
	base := []guardedxrpc.Option{guardedxrpc.WithLedger(d.agents), guardedxrpc.WithRetries(1, time.Millisecond)}
	d.client = guardedxrpc.New(d.agent.Client(), append(base, opts...)...)
}

func (d *desk) now() time.Time {
	return time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC).Add(time.Duration(d.elapsed.Load()))
}

func (d *desk) wait(duration time.Duration) { d.elapsed.Add(int64(duration)) }

func (d *desk) reply(text string) batchctx.Item {
	return batchctx.Reply(d.reader.Post("A question.").URI, text)
}

// replies have the given lengths, and open and close like no other text.
func (d *desk) replies(lengths ...int) (items []batchctx.Item) {
	for _, n := range lengths {
		d.texts++
		end := fmt.Sprint("w", d.texts)
		items = append(items, d.reply(end+" "+strings.Repeat("x", n-2*len(end)-2)+" "+end))
	}
	return items
}

// send requires that sending items ends in want, which may be nil.
func (d *desk) send(want error, items ...batchctx.Item) ledgerfile.Receipt {
	d.Helper()
	r, err := d.client.Send(d.Context(), items...)
	require.ErrorIs(d, err, want)
	return r
}

func (d *desk) resume(batch string) error {
	_, err := d.client.Resume(d.Context(), batch)
	return err
}

func (d *desk) receipt(batch string) ledgerfile.Receipt {
	d.Helper()
	r, err := d.owner.Receipt(d.Context(), batch)
	require.NoError(d, err)
	return r
}

func (d *desk) requireStates(batch string, want ...ledgerfile.State) {
	d.Helper()
	var got []ledgerfile.State
	for _, it := range d.receipt(batch).Items {
		got = append(got, it.State)
	}
	require.Equal(d, want, got)
}

func (d *desk) posted() (texts []string) {
	for _, p := range d.agent.Posts() {
		texts = append(texts, p.Text())
	}
	return texts
}
