package modeltest_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// other is everything that is not a send.
func (m *model) other(client int) {
	ctx := context.Background()
	switch rapid.SampledFrom([]string{"settle", "land", "restart", "jump", "unsealed", "expire tokens", "bot", "reject", "resolve", "lag"}).Draw(m.t, "event") {
	case "settle":
		m.settle(client)
	case "land":
		m.land()
	case "restart":
		m.restart(client)
	case "jump":
		time.Sleep(rapid.SampledFrom([]time.Duration{10 * time.Minute, 61 * time.Minute, 25 * time.Hour}).Draw(m.t, "by"))
		m.restart(0) // It cannot refresh its token.
	case "unsealed":
		batch, _ := guardedxrpc.Seal(ctx, m.clients[client].repo, batchctx.Post(m.newText()))
		_, err := create(batchctx.NewContext(ctx, batch), m.clients[client].repo, m.agent.DID, post("never sealed"))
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
		// The owner tells the truth: nothing is there, and nothing is on its way.
		it, ok := m.pick(ledgerfile.Unknown)
		if ok && !m.pending && !slices.ContainsFunc(m.stored(), func(c artifact) bool { return c.name == it.name }) {
			require.NoError(m.t, m.owner.Resolve(ctx, it.batch, "owner", "not there", ledgerfile.Failed, it.Index))
		}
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
