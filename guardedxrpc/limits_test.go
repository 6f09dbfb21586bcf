package guardedxrpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestLimitHoldsABatchUntilAllOfItFits(t *testing.T) {
	for name, tc := range map[string]struct {
		limits guardedxrpc.Option
		window time.Duration
	}{
		"hour": {guardedxrpc.WithWriteLimits(10, 1000), time.Hour},
		"day":  {guardedxrpc.WithWriteLimits(1000, 10), 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			now := time.Now().UTC()
			w.ledger.SetClock(func() time.Time { return now })
			client := w.client(tc.limits, guardedxrpc.WithExpiry(48*time.Hour))
			_, err := client.Send(w.ctx, batchctx.Post("a"), batchctx.Post("b"))
			require.NoError(t, err)

			receipt, err := client.Send(w.ctx, batchctx.Post("c"), batchctx.Post("d"))
			requireOnly(t, err, guardedxrpc.ErrUnavailable)
			var held *guardedxrpc.HeldError
			require.ErrorAs(t, err, &held)
			require.True(t, now.Add(tc.window).Equal(held.Until), "%v", held)
			require.Equal(t, each(ledgerfile.Ready, ledgerfile.Ready), statesOf(receipt))
			require.Contains(t, receipt.Items[0].Reason, "held")

			now = held.Until.Add(-time.Second)
			_, err = client.Resume(w.ctx, receipt.Batch)
			require.ErrorAs(t, err, &held)
			require.Equal(t, []string{"a", "b"}, w.texts())
			now = held.Until
			_, err = client.Resume(w.ctx, receipt.Batch)
			require.NoError(t, err)

			hour, day, err := w.ledger.PointsSpent(w.ctx, w.agent.DID)
			require.NoError(t, err)
			require.Equal(t, 6, hour)
			require.Equal(t, map[string]int{"hour": 12, "day": 6}[name], day)

			_, err = client.Send(w.ctx, batchctx.Thread("", "e", "f", "g", "h")...)
			requireOnly(t, err, guardedxrpc.ErrRefused)
			require.ErrorContains(t, err, "needs 12 write points and can never fit the limit of 10")
			require.Equal(t, []string{"a", "b", "c", "d"}, w.texts())
		})
	}
}

func TestLimitOfTheServerIsWaitedOutOnlyIfItIsShort(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.AutoSeal())
	w.pds.Inject(createRecord, mockpds.RateLimited(time.Second))
	_, err := create(w.ctx, client, w.agent.DID, post("Soon."))
	require.NoError(t, err)
	require.Equal(t, 2, w.count(createRecord))

	hurried, cancel := context.WithTimeout(w.ctx, 15*time.Second)
	defer cancel()
	for wait, ctx := range map[time.Duration]context.Context{31 * time.Second: w.ctx, 20 * time.Second: hurried} {
		w.pds.Inject(createRecord, mockpds.RateLimited(wait))
		before := time.Now().Truncate(time.Second)
		_, err = create(ctx, client, w.agent.DID, post("Later."))
		var answer *xrpc.Error
		require.ErrorAs(t, err, &answer)
		require.True(t, answer.IsThrottled())
		require.WithinRange(t, answer.Ratelimit.Reset, before.Add(wait), time.Now().Add(wait+time.Second))
	}
	require.Equal(t, 4, w.count(createRecord))
	require.Equal(t, []string{"Soon."}, w.texts())
}

func TestLimitOnTheThirdMessageOfFiveLeavesThreeToResume(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	var items []batchctx.Item
	for n := range 5 {
		items = append(items, batchctx.Message(convo, prose(20+n)))
	}
	w.pds.Inject(sendMessage, mockpds.Pass(), mockpds.Pass(), mockpds.RateLimited(time.Second))
	receipt, err := w.client().Send(w.ctx, items...)
	require.ErrorContains(t, err, "429")
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Sent, ledgerfile.Failed, ledgerfile.Ready, ledgerfile.Ready), statesOf(receipt))

	_, err = w.client().Resume(w.ctx, receipt.Batch)
	require.NoError(t, err)
	require.Len(t, w.pds.Messages(convo), 5)
	for n, m := range w.pds.Messages(convo) {
		require.Equal(t, prose(20+n), m.Text)
	}
}

func TestLimitIsNormalOnceAClockThatWasAYearAheadIsRight(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.WithWriteLimits(3, 1000))
	for n, shift := range []time.Duration{365 * 24 * time.Hour, -365 * 24 * time.Hour, 62 * time.Minute, 62 * time.Minute} {
		w.pass(shift)
		_, err := client.Send(w.ctx, batchctx.Post(prose(20+n)))
		require.NoError(t, err)
	}
	require.Len(t, w.texts(), 4)
}

func TestLimitReservesABatchsPointsWhenItBegins(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.WithWriteLimits(12, 1000))
	first, id := w.seal(client, batchctx.Post("a"), batchctx.Post("b"), batchctx.Post("c"))
	second, _ := w.seal(client, batchctx.Post("d"), batchctx.Post("e"))
	_, err := create(first, client, w.agent.DID, post("a"))
	require.NoError(t, err)
	_, err = create(second, client, w.agent.DID, post("d"))
	require.ErrorAs(t, err, new(*guardedxrpc.HeldError))

	_, err = client.Send(w.ctx, batchctx.Post("f"))
	require.NoError(t, err, "it fits beside what is reserved")
	_, err = client.Resume(w.ctx, id)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"a", "b", "c", "f"}, w.texts())
}

func TestLimitIsNotChargedForCredentialsThatWereTurnedDown(t *testing.T) {
	w := newWorld(t)
	g, session := newGateway(w)
	g.lapse()
	_, err := create(w.ctx, w.adoptAPI(session.APIClient()), w.agent.DID, post("Hello."))
	require.NoError(t, err)
	hour, _, err := w.ledger.PointsSpent(w.ctx, w.agent.DID)
	require.NoError(t, err)
	require.Equal(t, 3, hour)
}
