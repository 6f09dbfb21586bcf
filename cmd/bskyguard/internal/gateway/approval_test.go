package gateway_test

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// waits requires that a write awaits approval, and returns its batch.
func waits(t *testing.T, got answer) string {
	t.Helper()
	require.Equal(t, "400 AwaitingApproval", got.String(), got.body)
	assert.Contains(t, got.Message, "NOT SENT")
	return got.Batch
}

// getsSent waits until every item of some batches is sent.
func getsSent(t *testing.T, l *ledgerfile.Ledger, batches ...string) {
	t.Helper()
	for _, batch := range batches {
		eventually(t, "batch "+batch+" is sent", func() bool {
			r, err := l.Receipt(inTime(t), batch)
			return err == nil && r.Count(ledgerfile.Sent) == len(r.Items)
		})
	}
}

func TestTheGatewaySendsWhatTheOwnerApprovesAndNothingElse(t *testing.T) {
	s := newShop(t)
	owner := s.owner()
	// A Go agent on the same ledger has sealed one batch that it may yet send, and
	// one that waits.
	_, err := guardedxrpc.New(s.account.Client(), guardedxrpc.WithLedger(owner)).Seal(inTime(t), batchctx.Post("Sealed oolong."))
	require.NoError(t, err)
	others, err := guardedxrpc.New(s.account.Client(), guardedxrpc.WithLedger(owner), guardedxrpc.RequireApproval()).Seal(inTime(t), batchctx.Post("Another's oolong."))
	require.NoError(t, err)

	a := s.serve(policy(t, approveAll))
	convo := s.account.Convo(s.reader)
	post, message, rejected := waits(t, a.say("Some oolong.")), waits(t, a.message(convo, "Your oolong has left.")), waits(t, a.say("Bad oolong."))
	assert.Equal(t, post, waits(t, a.say("Some oolong.")), "a repeat makes no second draft")
	waits(t, a.say("Undecided oolong."))
	assert.Empty(t, s.texts())

	require.NoError(t, owner.Reject(inTime(t), rejected, "owner", "it is rude"))
	for _, batch := range []string{post, message, others.ID()} {
		require.NoError(t, owner.Approve(inTime(t), batch, "owner"))
	}
	getsSent(t, owner, post, message, others.ID())
	assert.ElementsMatch(t, []string{"Some oolong.", "Another's oolong."}, s.texts())
	assert.Len(t, s.pds.Messages(convo), 1)

	again := a.say("Some oolong.")
	is(t, "200", again)
	assert.Len(t, s.texts(), 2, "an agent that was still repeating gets the post that went out")
}

func TestTwoGatewaysSendEachItemOnce(t *testing.T) {
	s := newShop(t)
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		s := *s
		s.t, s.Ledger = t, location
		s.account = s.pds.Account(strings.ToLower(strings.ReplaceAll(t.Name(), "/", ".")) + ".test")
		s.Identifier, s.Password = s.account.Handle, s.account.Password
		first, second := s.serve(policy(t, approveAll)), s.serve(policy(t, approveAll))
		is(t, "200", second.with(first.token).get(unreadCount))

		owner, convo := s.owner(), s.account.Convo(s.reader)
		var batches []string
		for i := range 6 {
			text := fmt.Sprintf("a%d oolong z%[1]d", i)
			batches = append(batches, waits(t, first.say(text)), waits(t, second.message(convo, text+"!")))
			assert.Equal(t, batches[2*i], waits(t, second.say(text)))
		}
		// Slow answers make the two overlap.
		s.pds.InjectFunc(func(mockpds.Request) mockpds.Fault { return mockpds.Delay(20 * time.Millisecond) })
		for _, batch := range batches {
			require.NoError(t, owner.Approve(inTime(t), batch, "owner"))
		}
		getsSent(t, owner, batches...)
		require.NoError(t, errors.Join(first.Stop(), second.Stop()))
		assert.Len(t, s.texts(), 6)
		assert.Len(t, s.pds.Messages(convo), 6)
	})
}

func TestOnlyTheAgentCanReadItsDraftBack(t *testing.T) {
	a := newShop(t).serve(policy(t, approveAll+"\n"+`waiting = "accept"`))
	uri := a.say("Some oolong.").URI
	query := getRecord + "?repo=shop.test&collection=app.bsky.feed.post&rkey=" + path.Base(uri)
	draft := a.get(query)
	assert.Equal(t, uri, draft.URI)
	assert.Contains(t, draft.body, `"text":"Some oolong."`)
	assert.Contains(t, draft.body, `"state":"awaiting_approval"`)
	is(t, "400 RecordNotFound", a.with("").get(query))
}

func TestAPauseStopsTheAgentAndTheSender(t *testing.T) {
	s := newShop(t)
	a, owner := s.serve(policy(t, `approval = "addressed"`)), s.owner()
	batch := waits(t, a.reply(s.reader.Post("What is there?"), "There is oolong."))
	require.NoError(t, owner.Pause(inTime(t), "owner", "on holiday"))
	require.NoError(t, owner.Approve(inTime(t), batch, "owner"))
	is(t, "503 Paused", a.say("Some oolong."))
	is(t, "200", a.get(unreadCount))
	assert.Empty(t, s.texts())

	require.NoError(t, owner.Unpause(inTime(t), "owner"))
	getsSent(t, owner, batch)
	assert.Equal(t, []string{"There is oolong."}, s.texts())
}

func TestAnApprovalOutlastsAKill(t *testing.T) {
	s := newShop(t)
	a, owner := s.serve(policy(t, approveAll)), s.owner()
	batch := waits(t, a.say("Some oolong."))
	a.Kill()
	require.NoError(t, owner.Approve(inTime(t), batch, "owner"))
	s.serve("--no-policy")
	getsSent(t, owner, batch)
	assert.Len(t, s.texts(), 1)
}

func TestWaitingDraftsAreLimited(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, "approval = \"addressed\"\nmax-waiting = 2"))
	convo := s.account.Convo(s.reader)
	first := waits(t, a.message(convo, "First oolong"))
	waits(t, a.message(convo, "Second: oolong!"))

	full := a.message(convo, "A third oolong now")
	is(t, "429 RateLimitExceeded", full)
	assert.Contains(t, full.Message, "the limit is 2")
	assert.Equal(t, first, waits(t, a.message(convo, "First oolong")), "a repeat needs no room")
	is(t, "200", a.say("What needs no approval goes on, oolong and all."))
	tools := a.tools()
	assert.Contains(t, tools.fails("send", items(row{"kind": "message", "convo": convo, "text": "A third oolong now"})), "the limit is 2")

	require.NoError(t, s.owner().Reject(inTime(t), first, "owner", "no"))
	waits(t, a.message(convo, "A third oolong now"))
}
