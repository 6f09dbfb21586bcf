package page_test

import (
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestAnOwnersDayOnTheReferenceNetwork(t *testing.T) {
	hosts, ctx := testbed.NeedReference(t), t.Context()
	s := prepareShop(t)
	account, err := testbed.SignUp(ctx, hosts.Home, "shop")
	require.NoError(t, err)
	reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
	require.NoError(t, err)
	var fault atomic.Int32
	proxy, err := testbed.Proxy(hosts.Home, func(r *http.Request) testbed.Fault {
		if strings.HasSuffix(r.URL.Path, "applyWrites") {
			return testbed.Fault(fault.Load())
		}
		return testbed.Pass
	})
	require.NoError(t, err)
	t.Cleanup(proxy.Close)

	maps.Copy(s.machine.env, map[string]string{"HOST": proxy.URL, "IDENTIFIER": account.Auth.Handle, "PASSWORD": account.Password})
	s.agent = guardedxrpc.New(account.Client(), guardedxrpc.WithLedger(s.ledger), guardedxrpc.RequireApproval())
	s.start()
	stored := func(want int) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			records, err := account.Records(ctx, "app.bsky.feed.post")
			assert.NoError(t, err)
			assert.Len(t, records, want)
		}, patience, checkEvery)
	}

	// The reader is on another server, so the picture comes by way of the AppView.
	question, err := guardedxrpc.New(reader.Client(), guardedxrpc.WithLedger(ledgerfile.Memory())).
		Send(ctx, batchctx.Post("Is this normal?").WithImage(picture(t, 64, 48), "A cracked cup"))
	require.NoError(t, err)
	require.NoError(t, hosts.Indexed(ctx))
	s.draft(batchctx.Reply(question.Items[0].URI.String(), "We will replace it."))
	card := s.await("/", "A cracked cup").card("We will replace it.")
	assert.Regexp(t, `^image/(jpeg|png|webp)$`, card.files()[0])
	card.press("Approve")
	stored(1)

	// A write that never arrived is resolved, and stays unsent.
	lost := s.draft(batchctx.Post("Lost on the way."))
	fault.Store(int32(testbed.Drop))
	s.get("/").press("Approve")
	s.await("/outbox", "Resolve").press("Pause")
	s.await("/outbox", "Resolve").press("It is not there. Drop it").press("Unpause")
	fault.Store(int32(testbed.Pass))
	assert.Equal(t, ledgerfile.Rejected, s.item(lost, 0).State)

	assert.Contains(t, s.get("/undo").press("The last hour").press("Delete 1 record").text, "Deleted: 1 record")
	stored(0)
	assert.Regexp(t, `^Deleted`, s.get("/history").card("We will replace it.").text)
}
