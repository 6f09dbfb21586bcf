package modeltest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// other is everything that is not a send.
func (m *model) other(client int) {
	ctx := context.Background()
	switch rapid.SampledFrom([]string{"settle", "land", "restart", "jump", "unsealed", "expire tokens", "bot", "reject", "resolve", "lag", "delete", "set clock", "leap"}).Draw(m.t, "event") {
	case "settle":
		m.settle(client)
	case "land":
		m.land()
	case "restart":
		m.restart(client)
	case "jump":
		m.jump(rapid.SampledFrom([]time.Duration{10 * time.Minute, 61 * time.Minute, 25 * time.Hour}).Draw(m.t, "by"))
	case "set clock":
		m.setClock(client)
	case "leap":
		m.leap(client)
	case "delete":
		m.delete(client)
	case "unsealed":
		batch, _ := guardedxrpc.Seal(ctx, m.clients[client].repo, batchctx.Post(m.newText()))
		_, err := m.perform(batchctx.NewContext(ctx, batch), client, m.request(client, deed{kind: batchctx.KindPost}, "never sealed", nil, nil))
		require.ErrorIs(m.t, err, guardedxrpc.ErrRefused)
	case "expire tokens":
		m.pds.ExpireTokens()
		m.ask(client)
		m.restart(0)
	case "bot":
		require.NoError(m.t, m.owner.MarkBot(ctx, m.reader.DID, "for one step"))
		m.meanwhile(client)
		require.NoError(m.t, m.owner.ClearBot(ctx, m.reader.DID, "the step is over"))
	case "lag":
		if theirs := m.reader.Posts(); len(theirs) > 0 {
			defer m.pds.Lag(theirs[len(theirs)-1].URI)()
			m.meanwhile(client)
		}
	case "reject":
		if it, ok := m.pick(ledgerfile.Ready, ledgerfile.Failed); ok {
			require.NoError(m.t, m.owner.Reject(ctx, it.batch, "owner", "no", it.Index))
		}
	case "resolve":
		m.resolve()
	}
}

// jump lets time pass. No request is on its way for as long as a day.
func (m *model) jump(d time.Duration) {
	if d > underADay {
		m.land()
	}
	time.Sleep(d)
	m.restart(0) // It cannot refresh its token.
	if d > 2*underADay {
		m.restart(1) // Its refresh token would run out in the end.
	}
}

func (m *model) setClock(client int) {
	m.skew[client] = rapid.SampledFrom([]time.Duration{0, 200 * time.Millisecond, -time.Minute, time.Minute}).Draw(m.t, "clock is off by")
}

// delete deletes one of the agent's records through the ledger.
func (m *model) delete(client int) {
	if m.pending { // No client could stop a create that has already left from landing afterwards.
		m.land()
	}
	records := slices.DeleteFunc(slices.Clone(m.seen), func(a *artifact) bool { return a.gone || !strings.HasPrefix(a.id, "at://") })
	if len(records) == 0 {
		return
	}
	a := recent(m.t, records)
	m.content(a.name).deleteAsked = true
	m.deliver(client, "", nil, func(ctx context.Context, c lexutil.LexClient) (ledgerfile.Receipt, error) {
		return guardedxrpc.Send(ctx, c, batchctx.Delete(a.id))
	})
}

// resolve has the owner say what became of an unknown item, where the PDS leaves no doubt.
func (m *model) resolve() {
	it, ok := m.pick(ledgerfile.Unknown)
	if !ok || m.pending || it.Kind == batchctx.KindDelete {
		return
	}
	switch ctx := context.Background(); {
	case len(m.copies(it.name)) == 0:
		require.NoError(m.t, m.owner.Resolve(ctx, it.batch, "owner", "not there", ledgerfile.Failed, it.Index))
	case len(m.itemsOf(it.name, ledgerfile.Unknown, ledgerfile.Sent)) == 1:
		require.NoError(m.t, m.owner.Resolve(ctx, it.batch, "owner", "it is there", ledgerfile.Sent, it.Index))
		m.content(it.name).resolved = true
	}
}

func (m *model) pick(states ...ledgerfile.State) (entry, bool) {
	items := slices.DeleteFunc(m.readLedger(), func(it entry) bool { return !slices.Contains(states, it.State) })
	if len(items) == 0 {
		return entry{}, false
	}
	return recent(m.t, items), true
}

// meanwhile has a client take up earlier work.
func (m *model) meanwhile(client int) {
	acts := []func(int){m.resume, m.repeat, m.askAgain, m.settle}
	acts[rapid.IntRange(0, len(acts)-1).Draw(m.t, "resume, repeat, askAgain or settle")](client)
}

func (m *model) settle(client int) {
	var err error
	c := m.call(client, "", nil, func(ctx context.Context) { _, err = guardedxrpc.Settle(ctx, m.clients[client].repo) })
	require.Zero(m.t, c.writes, "Settle sent something")
	require.True(m.t, err == nil || !m.calm && errors.Is(err, guardedxrpc.ErrUnavailable), "Settle: %v", err)
}
