package guardedxrpc_test

import (
	"bytes"
	"log/slog"
	"math"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

type stubGuard struct {
	name  string
	check func([]batchctx.Write) batchctx.Result
}

func (g stubGuard) Name() string { return g.name }

func (g stubGuard) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	return g.check(writes)
}

func TestOptionThatIsBadStopsWritesAndNotReads(t *testing.T) {
	for want, opt := range map[string]guardedxrpc.Option{
		"an option is nil":         nil,
		"nil ledger":               guardedxrpc.WithLedger(nil),
		"a guard is nil":           guardedxrpc.WithGuard((*guards.Loop)(nil)),
		"has no name":              guardedxrpc.WithGuard(stubGuard{}),
		"not more than 1":          guardedxrpc.WithGuard(guards.LengthSpread{Ratio: math.NaN()}),
		"is in force":              guardedxrpc.Observe(guards.KnownBot{}),
		`no guard "lengthspread"`:  guardedxrpc.WithoutGuard("lengthspread", "a trial"),
		"reason that is not blank": guardedxrpc.WithoutGuard("loop", " "),
		"always guarded":           guardedxrpc.AllowProcedure("com.atproto.repo.CREATERECORD"),
		`AllowProcedure("*")`:      guardedxrpc.AllowProcedure("*"),
		"at least 1ms":             guardedxrpc.WithExpiry(0),
		"must be positive":         guardedxrpc.WithWriteLimits(0, 1),
		"neither may be negative":  guardedxrpc.WithRetries(-1, 0),
		"nil logger":               guardedxrpc.WithLogger(nil),
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			client := w.client(guardedxrpc.AutoSeal(), opt)
			_, err := create(w.ctx, client, w.agent.DID, post("Hi."))
			requireOnly(t, err, guardedxrpc.ErrRefused)
			require.ErrorContains(t, err, want)
			_, err = client.Send(w.ctx, batchctx.Post("Hi."))
			require.ErrorContains(t, err, want)
			require.Empty(t, w.pds.Requests())

			_, err = atproto.ServerGetSession(w.ctx, client)
			require.NoError(t, err)
		})
	}
}

func TestOptionWithALedgerThatCannotBeWrittenStopsTheSend(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.ledger.Close())
	for want, ledger := range map[string]*ledgerfile.Ledger{"is closed": w.ledger, "never opened": {}} {
		client := w.client(guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledger))
		_, err := create(w.ctx, client, w.agent.DID, post("Hi."))
		requireOnly(t, err, guardedxrpc.ErrUnavailable)
		require.ErrorContains(t, err, want)
		_, err = client.Send(w.ctx, batchctx.Post("Hi."))
		requireOnly(t, err, guardedxrpc.ErrUnavailable)
	}
	require.Empty(t, w.pds.Requests())
}

func TestOptionToObserveAGuardRecordsWhatItWouldRefuse(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.WithoutGuard("length spread", "a trial"), guardedxrpc.Observe(guards.LengthSpread{}))
	items := w.paddedReplies()
	results, err := client.Check(w.ctx, items...)
	require.NoError(t, err)
	require.Len(t, resultOf(results, "length spread").Violations, 1)
	_, err = client.Send(w.ctx, items...)
	require.NoError(t, err)
	require.Len(t, w.texts(), 3)
}

func TestOptionWithABrokenGuardFailsClosedAndABrokenLintDoesNot(t *testing.T) {
	w := newWorld(t)
	panics := stubGuard{"panics", func([]batchctx.Write) batchctx.Result { panic("oops") }}
	_, err := w.client(guardedxrpc.WithGuard(panics)).Send(w.ctx, batchctx.Post("Stopped."))
	require.ErrorContains(t, err, "panicked: oops")

	miscounts := stubGuard{"miscounts", func([]batchctx.Write) (r batchctx.Result) { r.Refuse("no", batchctx.Write{Index: 7}); return r }}
	_, err = w.client(guardedxrpc.WithGuard(miscounts)).Send(w.ctx, batchctx.Post("Stopped too."))
	requireOnly(t, err, guardedxrpc.ErrRefused)

	_, err = w.client(guardedxrpc.Observe(panics)).Send(w.ctx, batchctx.Post("Sent."))
	require.NoError(t, err)
	require.Equal(t, []string{"Sent."}, w.texts())
}

func TestOptionWithALoggerLogsARefusalAndNoToken(t *testing.T) {
	w := newWorld(t)
	var log bytes.Buffer
	client := w.client(guardedxrpc.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	_, err := create(w.ctx, client, w.agent.DID, post("Hi."))
	require.Error(t, err)
	require.Contains(t, log.String(), "no sealed batch")
	require.NotContains(t, log.String(), client.Auth.AccessJwt)
}
