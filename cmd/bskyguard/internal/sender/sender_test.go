package sender_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/sender"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A desk is a running Sender, under a clock that the test controls.
type desk struct {
	*sender.Sender
	t       *testing.T
	pds     *mockpds.Server
	account *mockpds.Account
	ledger  *ledgerfile.Ledger
	stop    func()
}

func atDesk(t *testing.T, test func(*testing.T, *desk)) {
	synctest.Test(t, func(t *testing.T) {
		d := &desk{t: t, pds: mockpds.NewServer(), ledger: ledgerfile.Memory()}
		d.account = d.pds.Account("shop.test")
		c := atclient.ResumePasswordSession(atclient.PasswordSessionData{AccessToken: d.account.Client().Auth.AccessJwt, AccountDID: d.account.DID, Host: d.pds.URL()}, nil)
		c.Client = &http.Client{Transport: d.pds}
		d.Sender = sender.New(guardedxrpc.WrapAPI(c, guardedxrpc.WithLedger(d.ledger)), d.ledger, slog.New(slog.DiscardHandler))
		d.Look = func(context.Context) error { return nil }
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan struct{})
		go func() { defer close(done); sender.Run(ctx, d.ledger, slog.New(slog.DiscardHandler), d.Sender) }()
		d.stop = func() { cancel(); <-done }
		defer d.stop()
		synctest.Wait()
		test(t, d)
	})
}

func (d *desk) agent(opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return guardedxrpc.New(d.account.Client(), append(opts, guardedxrpc.WithLedger(d.ledger))...)
}

func (d *desk) approve(text string) {
	batch, err := d.agent(guardedxrpc.RequireApproval()).Seal(d.t.Context(), batchctx.Post(text))
	require.NoError(d.t, err)
	require.NoError(d.t, d.ledger.Approve(d.t.Context(), batch.ID(), "owner"))
}

func TestAnIdleSenderMakesNoRequestAndCanBeWoken(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		time.Sleep(10*time.Second + time.Millisecond)
		require.Empty(t, d.pds.Requests())
		d.approve("Hello.")
		d.Wake()
		synctest.Wait()
		assert.Len(t, d.account.Posts(), 1)
	})
}

func TestABatchThatKeepsFailingIsTriedLessOftenAndDelaysNoOther(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		var tries atomic.Int64
		d.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
			if bytes.Contains(r.Body, []byte("Unwelcome")) {
				tries.Add(1)
				return mockpds.Fail(http.StatusBadRequest, "InvalidRequest")
			}
			return mockpds.Pass()
		})
		d.approve("Unwelcome.")
		time.Sleep(20 * time.Second)
		require.EqualValues(t, 5, tries.Load())

		d.approve("Welcome.")
		time.Sleep(time.Second)
		assert.Len(t, d.account.Posts(), 1)
		assert.EqualValues(t, 5, tries.Load())

		d.pds.InjectFunc(nil)
		time.Sleep(15 * time.Second)
		assert.Len(t, d.account.Posts(), 2)
	})
}

func TestARateLimitStopsTheRound(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		d.pds.Inject("com.atproto.repo.applyWrites", mockpds.RateLimited(time.Second))
		d.approve("One.")
		d.approve("Two.")
		time.Sleep(time.Second / 2)
		require.Empty(t, d.account.Posts())
		time.Sleep(2 * time.Second)
		require.Len(t, d.account.Posts(), 2)
		assert.Equal(t, "One.", d.account.Posts()[0].Text())
	})
}

func TestStoppingFinishesOneBatchAndStartsNoOther(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		d.pds.Inject("com.atproto.repo.applyWrites", mockpds.Delay(5*time.Second))
		d.approve("One.")
		d.approve("Two.")
		time.Sleep(time.Second)
		d.stop()
		assert.Len(t, d.account.Posts(), 1)
		unsettled, err := d.ledger.Unsettled(t.Context())
		require.NoError(t, err)
		assert.Empty(t, unsettled)
	})
}

func TestWhatIsUnknownIsSettledAndNeverSent(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		late := make(chan struct{})
		d.pds.Inject("com.atproto.repo.applyWrites", mockpds.CommitLate(late), mockpds.Drop())
		for _, text := range []string{"Late.", "Lost."} {
			_, err := d.agent(guardedxrpc.WithRetries(0, 0)).Send(t.Context(), batchctx.Post(text))
			require.ErrorIs(t, err, guardedxrpc.ErrOutcomeUnknown)
		}
		time.Sleep(10 * time.Second)
		close(late)
		time.Sleep(10 * time.Second)
		unsettled, err := d.ledger.Unsettled(t.Context())
		require.NoError(t, err)
		require.Len(t, unsettled, 1)
		assert.Equal(t, "Lost.", unsettled[0].Items[0].Text)
		assert.Len(t, d.account.Posts(), 1)
	})
}
