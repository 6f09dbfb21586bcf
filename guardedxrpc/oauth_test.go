package guardedxrpc_test

import (
	"net/http"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestOAuthResendsForANonceAndATokenAreStoredOnce(t *testing.T) {
	w := newWorld(t)
	g, session := newGateway(w)
	client := w.adoptAPI(session.APIClient())

	g.lapse()
	w.requireGuarded(client)

	challenges, refreshes := g.counts()
	require.Equal(t, 1, challenges)
	require.Equal(t, 1, refreshes)
	require.Equal(t, 1, w.count(createRecord))
}

func TestOAuthSessionThatLapsesInMidBatch(t *testing.T) {
	w := newWorld(t)
	g, session := newGateway(w)
	client := guardedxrpc.WrapAPI(session.APIClient(), guardedxrpc.WithLedger(w.ledger))
	batch, err := guardedxrpc.Seal(w.ctx, client, batchctx.Post("One."), batchctx.Post("Two."))
	require.NoError(t, err)
	ctx := batchctx.NewContext(w.ctx, batch)

	for _, text := range []string{"One.", "Two."} {
		// With an opaque token, only a lookup can say whose handle this is.
		_, err := create(ctx, client, syntax.Handle(w.agent.Handle), post(text))
		require.NoError(t, err)
		g.lapse()
	}
	_, err = create(ctx, client, w.agent.DID, post("Three."))
	requireRefusedBy(t, "seal", err)
	require.Equal(t, []string{"One.", "Two."}, w.texts())
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Sent), w.states(batch.ID()))
}

func TestOAuthPostWhoseAnswerIsLostIsFound(t *testing.T) {
	for name, fault := range map[string]mockpds.Fault{"lost": mockpds.LoseResponse(), "502": mockpds.FailAfterCommit(http.StatusBadGateway)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			_, session := newGateway(w)
			w.pds.Inject(createRecord, fault)

			out, err := create(w.ctx, w.adoptAPI(session.APIClient()), w.agent.DID, post("Hello."))
			require.NoError(t, err)
			require.Equal(t, []string{"Hello."}, w.texts())
			require.Equal(t, w.agent.Posts()[0].URI, out.Uri)
			require.Equal(t, 1, w.count(createRecord))
		})
	}
}

func TestOAuthLeavesSendingAgainToTheCaller(t *testing.T) {
	for name, late := range map[string]bool{"the first attempt never lands": false, "it lands late": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			g, session := newGateway(w)
			client, release := w.adoptAPI(session.APIClient()), make(chan struct{})
			w.pds.Inject(createRecord, mockpds.CommitLate(release))

			_, err := create(w.ctx, client, w.agent.DID, post("Hello."))
			requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
			require.Equal(t, 1, w.count(createRecord))
			require.Empty(t, w.texts())

			if g.lapse(); late {
				close(release)
			}
			out, err := create(w.ctx, client, w.agent.DID, post("Hello."))
			require.NoError(t, err)
			require.Equal(t, []string{"Hello."}, w.texts())
			require.Equal(t, w.agent.Posts()[0].URI, out.Uri)
		})
	}
}

func TestOAuthLeavesEvenAShortRateLimitToTheCaller(t *testing.T) {
	w := newWorld(t)
	_, session := newGateway(w)
	client := w.adoptAPI(session.APIClient())
	w.pds.Inject(applyWrites, mockpds.RateLimited(0))

	receipt, err := guardedxrpc.Send(w.ctx, client, batchctx.Post("Hello."))
	require.ErrorContains(t, err, "RateLimitExceeded")
	require.Equal(t, each(ledgerfile.Failed), statesOf(receipt))

	_, err = guardedxrpc.Resume(w.ctx, client, receipt.Batch)
	require.NoError(t, err)
	require.Equal(t, []string{"Hello."}, w.texts())
}

func TestOAuthSendSignsEveryRequestAndLookup(t *testing.T) {
	w := newWorld(t)
	g, session := newGateway(w)
	client := guardedxrpc.WrapAPI(session.APIClient(), guardedxrpc.WithLedger(w.ledger))
	question, convo := w.reader.Reply(w.agent.Post("Ask me anything."), "Why Go?"), w.agent.Convo(w.reader)
	// The session lapses as each write is stored, and every answer is lost.
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method != applyWrites && r.Method != createRecord && r.Method != sendMessage {
			return mockpds.Pass()
		}
		g.lapse()
		return mockpds.LoseResponse()
	})

	receipt, err := guardedxrpc.Send(w.ctx, client,
		batchctx.Reply(question.URI, "It is small, @reader.test."), batchctx.Repost(question.URI),
		batchctx.Message(convo, "One."), batchctx.Message(convo, "Two."))
	require.NoError(t, err)
	require.Equal(t, 4, receipt.Count(ledgerfile.Sent))
	require.Equal(t, []string{"Ask me anything.", "It is small, @reader.test."}, w.texts())
	require.Len(t, w.agent.Records(reposts), 1)
	require.Equal(t, []string{"One.", "Two."}, w.messageTexts(convo))
}

func TestOAuthMessageUnderAutoSeal(t *testing.T) {
	w := newWorld(t)
	g, session := newGateway(w)
	client, bot := w.adoptAPI(session.APIClient()), w.pds.Account("bot.test")
	bot.LabelBot()
	convo, group := w.agent.Convo(w.reader), w.agent.Convo(w.reader, bot)

	g.lapse()
	require.NoError(t, w.message(client, convo, "Hello."))
	g.lapse()
	requireRefusedBy(t, "known bot", w.message(client, group, "Hello, all."))

	w.pds.Inject(sendMessage, mockpds.Drop())
	for range 2 {
		requireOnly(t, w.message(client, convo, "Still there?"), guardedxrpc.ErrOutcomeUnknown)
	}
	require.Equal(t, []string{"Hello."}, w.messageTexts(convo))
	require.Empty(t, w.messageTexts(group))
	require.Equal(t, 2, w.count(sendMessage))
}

func TestOAuthLookupThatFailsIsNotRepeatedWithItsProof(t *testing.T) {
	w := newWorld(t)
	_, session := newGateway(w)
	client, convo := w.adoptAPI(session.APIClient()), w.agent.Convo(w.reader)
	w.pds.Inject("chat.bsky.convo.getConvo", mockpds.Fail(http.StatusBadGateway, "UpstreamFailure"))

	requireOnly(t, w.message(client, convo, "Hello."), guardedxrpc.ErrUnavailable)
	require.NoError(t, w.message(client, convo, "Hello."))
	require.Equal(t, []string{"Hello."}, w.messageTexts(convo))
}

func TestOAuthOverABareTransportPostsButCannotMessage(t *testing.T) {
	w := newWorld(t)
	g, session := newGateway(w)
	session.Client = &http.Client{Transport: guardedxrpc.NewTransport(nil, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(w.ledger))}
	client, convo := session.APIClient(), w.agent.Convo(w.reader)

	err := w.message(client, convo, "Hello.")
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	require.ErrorContains(t, err, "WrapAPI")
	require.Empty(t, w.messageTexts(convo))

	g.lapse() // The refresh, too, now goes through the guard.
	w.requireGuarded(client)
}
