package guardedxrpc_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

var noRetries = guardedxrpc.WithRetries(0, 0)

func TestOnceALateCommitMakesTheRetry500AndIsFound(t *testing.T) {
	w := newWorld(t)
	release, once := make(chan struct{}), sync.Once{}
	w.pds.Inject(createRecord, mockpds.CommitLate(release))
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == createRecord {
			once.Do(func() { close(release) })
		}
		return mockpds.Pass()
	})
	out, err := create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, post("Hi."))
	require.NoError(t, err)
	require.Len(t, w.texts(), 1)
	require.Equal(t, w.agent.Posts()[0].URI, out.Uri)

	var writes []mockpds.Request
	for _, r := range w.pds.Requests() {
		if r.Method == createRecord {
			writes = append(writes, r)
		}
	}
	require.Equal(t, http.StatusInternalServerError, writes[1].Status)
	require.Equal(t, writes[0].Body, writes[1].Body, "the same bytes")
}

func TestOnceAFailedLookIsNeverSentAndNeverAbsent(t *testing.T) {
	w := newWorld(t)
	w.pds.Inject(createRecord, mockpds.LoseResponse())
	w.pds.Inject(getRecord, mockpds.Fail(400, "InvalidRequest"))
	ctx, id := w.seal(w.client(), batchctx.Post("Hi."))
	_, err := create(ctx, w.client(), w.agent.DID, post("Hi."))
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, each(ledgerfile.Unknown), w.states(id))

	// Another client, with no batch, and long after the first one expired.
	w.pass(23 * time.Hour)
	out, err := create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, post("Hi."))
	require.NoError(t, err)
	require.Equal(t, w.agent.Posts()[0].URI, out.Uri)
	require.Equal(t, 1, w.count(createRecord))
	require.Equal(t, each(ledgerfile.Sent), w.states(id))
}

func TestOnceAnotherRecordUnderTheKeyIsNeverSent(t *testing.T) {
	w := newWorld(t)
	taken := w.agent.Post("Already here.")
	_, err := atproto.RepoCreateRecord(w.ctx, w.client(guardedxrpc.AutoSeal()), &atproto.RepoCreateRecord_Input{
		Repo: w.agent.Handle, Collection: posts, Rkey: new(filepath.Base(taken.URI)), Record: &lexutil.LexiconTypeDecoder{Val: post("New.")},
	})
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "a different record")
	require.Equal(t, 1, w.count(createRecord))
}

func TestOnceA4xxIsFailedOnlyIfEveryAttemptGotOne(t *testing.T) {
	w := newWorld(t)
	client := w.client()
	ctx, id := w.seal(client, batchctx.Post("One."), batchctx.Post("Two."))
	w.pds.Inject(createRecord, mockpds.Fail(400, "InvalidRequest"), mockpds.Drop(), mockpds.Fail(400, "InvalidRequest"))
	for _, text := range []string{"One.", "Two."} {
		_, err := create(ctx, client, w.agent.DID, post(text))
		var answer *xrpc.Error
		require.ErrorAs(t, err, &answer)
		require.Equal(t, http.StatusBadRequest, answer.StatusCode)
	}
	require.Equal(t, each(ledgerfile.Failed, ledgerfile.Unknown), w.states(id))

	_, err := client.Resume(w.ctx, id)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"One.", "Two."}, w.texts())
}

func TestOnceAResendPassesTheGuardsAndStaysUnknownIfItCannot(t *testing.T) {
	for name, obstacle := range map[string]func(*world){
		"a verdict": func(w *world) { require.NoError(w, w.ledger.MarkBot(w.ctx, w.reader.DID, "found out")) },
		"expiry":    func(w *world) { w.pass(2 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pds.Inject(applyWrites, mockpds.Drop())
			receipt, err := w.client(noRetries).Send(w.ctx, batchctx.Reply(w.reader.Post("Why?").URI, "Because."))
			requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
			obstacle(w)
			receipt, err = w.client().Resume(w.ctx, receipt.Batch)
			requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
			require.Equal(t, each(ledgerfile.Unknown), statesOf(receipt))
			require.Equal(t, 1, w.count(applyWrites))
		})
	}
}

func TestOnceAnUnknownReplyDoesNotCountAgainstItself(t *testing.T) {
	w := newWorld(t)
	client, parent := w.client(guardedxrpc.AutoSeal(), noRetries), strong(w.reader.Post("Why?"))
	_, err := create(w.ctx, client, w.agent.DID, reply(parent, prose(269)))
	require.NoError(t, err)
	w.pds.Inject(createRecord, mockpds.Drop())
	_, err = create(w.ctx, client, w.agent.DID, reply(parent, prose(239)))
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)

	_, err = client.Send(w.ctx, batchctx.Reply(parent.Uri, prose(239)))
	require.NoError(t, err)
	require.Equal(t, []string{prose(269), prose(239)}, w.texts())
}

func TestOnceAnIdenticalReplyIsSentAgainOnlyIfDeletedOrADayOld(t *testing.T) {
	w := newWorld(t)
	parent := strong(w.reader.Post("Why?"))
	send := func() string {
		out, err := create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, reply(parent, "Because."))
		require.NoError(t, err)
		return out.Uri
	}
	first := send()
	w.pass(23 * time.Hour)
	require.Equal(t, first, send())
	require.Equal(t, 1, w.count(createRecord))

	w.agent.Delete(w.agent.Posts()[0])
	require.NotEqual(t, first, send())
	w.pass(25 * time.Hour)
	send()
	require.Len(t, w.texts(), 2)
}

func TestOnceARepeatedThreadOnlyAddsWhatIsNew(t *testing.T) {
	w := newWorld(t)
	parent := w.reader.Post("Why?").URI
	_, err := w.client().Send(w.ctx, batchctx.Thread(parent, "one", "two")...)
	require.NoError(t, err)
	_, err = w.client().Send(w.ctx, batchctx.Thread(parent, "one", "two", "three", "four")...)
	require.NoError(t, err)
	require.Equal(t, []string{"one", "two", "three", "four"}, w.texts())
	for i, p := range w.agent.Posts()[1:] {
		require.Contains(t, string(p.Value), w.agent.Posts()[i].URI)
		require.Contains(t, string(p.Value), w.agent.Posts()[i].CID)
	}
}

func TestOnceAnyCreateFoundProvesAll(t *testing.T) {
	w := newWorld(t)
	w.pds.Inject(applyWrites, mockpds.LoseResponse())
	w.pds.Inject(getRecord, mockpds.Fail(502, "UpstreamFailure"))
	receipt, err := w.client(noRetries).Send(w.ctx, batchctx.Thread("", "one", "two", "three")...)
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, 3, receipt.Count(ledgerfile.Unknown))

	w.agent.Delete(w.agent.Posts()[0])
	settled, err := w.client().Settle(w.ctx)
	require.NoError(t, err)
	require.Equal(t, 3, settled[0].Count(ledgerfile.Sent))
	require.Equal(t, 1, w.count(applyWrites))
}

func TestOnceManySendersOfOneItemStoreOne(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	_, id := w.seal(w.client(), batchctx.Post("Hi."), batchctx.Message(convo, "Psst."))
	errs := make([]error, 8)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { _, errs[i] = w.client().Resume(w.ctx, id) })
	}
	wg.Wait()
	require.NoError(t, errors.Join(errs...))
	require.Equal(t, []string{"Hi."}, w.texts())
	require.Len(t, w.pds.Messages(convo), 1)
}

func TestOncePutsAndDeletesAreLookedAtAndNotRepeated(t *testing.T) {
	w := newWorld(t)
	typo, profile := w.agent.Post("Typo."), batchctx.Put(profiles, "self", &bsky.ActorProfile{DisplayName: new("Agent")})
	w.pds.Inject(deleteRecord, mockpds.LoseResponse())
	w.pds.Inject(putRecord, mockpds.Drop())
	receipt, err := w.client().Send(w.ctx, batchctx.Delete(typo.URI), profile)
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Unknown), statesOf(receipt))
	_, err = w.client().Resume(w.ctx, receipt.Batch)
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, 1, w.count(putRecord))

	// Asking again is the caller's own decision, and no guess.
	_, err = w.client().Send(w.ctx, profile)
	require.NoError(t, err)
	require.Len(t, w.agent.Records(profiles), 1)
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Sent), w.states(receipt.Batch))
}

func TestOnceAMessageThatTimesOutIsNotSentAgain(t *testing.T) {
	w := newWorld(t)
	convo, release := w.agent.Convo(w.reader), make(chan struct{})
	w.agent.Message(w.reader, "Hi.") // Equal, but earlier.
	time.Sleep(2 * time.Millisecond)
	w.pds.Inject(sendMessage, mockpds.CommitLate(release))
	client := w.client(guardedxrpc.AutoSeal())
	for range 2 {
		_, err := w.dm(w.ctx, client, convo, "Hi.")
		requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	}
	close(release)
	out, err := w.dm(w.ctx, client, convo, "Hi.")
	require.NoError(t, err)
	require.Equal(t, w.pds.Messages(convo)[1].ID, out.Id)
	require.Equal(t, 1, w.count(sendMessage))
}

func TestOnceAMessageIsCreditedToOneClaim(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	w.pds.Inject(sendMessage, mockpds.Drop())
	receipt, err := w.client(mayRepeat).Send(w.ctx, batchctx.Message(convo, "Hi."), batchctx.Message(convo, "Hi."))
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	settled, err := w.client().Settle(w.ctx)
	require.NoError(t, err)
	require.Equal(t, each(ledgerfile.Unknown, ledgerfile.Sent), statesOf(settled[0]))

	require.NoError(t, w.ledger.Resolve(w.ctx, receipt.Batch, "owner", "only one is in the app", ledgerfile.Failed))
	_, err = w.client(mayRepeat).Resume(w.ctx, receipt.Batch)
	require.NoError(t, err)
	require.Len(t, w.pds.Messages(convo), 2)
}

func TestOnceARetryingLayerThatCannotBeSeenSendsNoSecondMessage(t *testing.T) {
	w := newWorld(t)
	blind := retryablehttp.NewClient()
	blind.Logger, blind.RetryWaitMin = nil, time.Millisecond
	defer blind.HTTPClient.CloseIdleConnections()
	c, convo := w.agent.Client(), w.agent.Convo(w.reader)
	c.Client = &http.Client{Transport: transportFunc(blind.StandardClient().Transport.RoundTrip)}
	w.pds.Inject(sendMessage, mockpds.FailAfterCommit(502))
	_, err := guardedxrpc.Send(w.ctx, guardedxrpc.Wrap(c, guardedxrpc.WithLedger(w.ledger)), batchctx.Message(convo, "Hi."))
	require.NoError(t, err)
	require.Len(t, w.pds.Messages(convo), 1)
}

func TestOnceAClientTimeoutStillSaysThatTheOutcomeIsUnknown(t *testing.T) {
	// The guard keeps a tenth of the time for its answer, which a busy machine could outlast.
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, ctx: t.Context(), pds: mockpds.NewServer(), ledger: ledgerfile.Memory()}
		w.agent, w.reader = w.pds.Account("agent.test"), w.pds.Account("reader.test")
		w.pds.Inject(sendMessage, mockpds.Delay(time.Hour))
		client, start := w.client(guardedxrpc.AutoSeal()), time.Now()
		client.Client.Client.Timeout = 2 * time.Second

		_, err := w.dm(w.ctx, client, w.agent.Convo(w.reader), "Hi.")
		requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
		require.Less(t, time.Since(start), client.Client.Client.Timeout)
	})
}

func TestOnceACancelledCallStillRecordsItsOutcome(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(w.ctx)
	c := w.agent.Client()
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		defer cancel()
		return w.pds.RoundTrip(r)
	})}
	receipt, err := guardedxrpc.Send(ctx, guardedxrpc.Wrap(c, guardedxrpc.WithLedger(w.ledger)), batchctx.Post("Hi."))
	require.NoError(t, err)
	require.Equal(t, each(ledgerfile.Sent), w.states(receipt.Batch))
}

func TestOnceALedgerThatFailsAfterTheWriteDoesNotHideIt(t *testing.T) {
	w := newWorld(t)
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	ledger, err := ledgerfile.Open(path)
	require.NoError(t, err)
	client, convo := w.client(guardedxrpc.WithLedger(ledger), guardedxrpc.AutoSeal()), w.agent.Convo(w.reader)
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == applyWrites || r.Method == createRecord {
			_ = os.Rename(path, path+".away")
		}
		return mockpds.Pass()
	})

	out, err := create(w.ctx, client, w.agent.DID, post("One."))
	require.NoError(t, err)
	require.Equal(t, w.agent.Posts()[0].URI, out.Uri)
	require.NoError(t, os.Rename(path+".away", path))

	receipt, err := client.Send(w.ctx, batchctx.Post("Two."), batchctx.Message(convo, "Three."))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Ready), statesOf(receipt))
	require.NoError(t, os.Rename(path+".away", path))

	settled, err := client.Settle(w.ctx)
	require.NoError(t, err)
	require.Len(t, settled, 2)
	_, err = client.Resume(w.ctx, receipt.Batch)
	require.NoError(t, err)
	require.Equal(t, []string{"One.", "Two."}, w.texts())
	require.Len(t, w.pds.Messages(convo), 1)
}

func TestOnceAServerThatIsDownIsAFailureAndNoDoubt(t *testing.T) {
	w := newWorld(t)
	client := w.client()
	w.pds.Close()
	receipt, err := client.Send(w.ctx, batchctx.Post("Hi."))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	require.Equal(t, each(ledgerfile.Failed), statesOf(receipt))
}

func TestOnceEachItemOfAReceiptHasItsOwnState(t *testing.T) {
	w := newWorld(t)
	var items []batchctx.Item
	for _, text := range []string{"a", "b", "c"} {
		items = append(items, batchctx.Record(likes, &bsky.FeedLike{Subject: strong(w.reader.Post(text))}))
	}
	w.pds.Inject(createRecord, mockpds.Pass(), mockpds.Fail(400, "InvalidRequest"))
	receipt, err := w.client().Send(w.ctx, items...)
	require.ErrorContains(t, err, "item 2: ")
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Failed, ledgerfile.Sent), statesOf(receipt))
	require.Len(t, w.agent.Records(likes), 2)
}

func TestOnceAnExpiredTokenInMidBatchCostsNothing(t *testing.T) {
	w := newWorld(t)
	client, convo := w.client(), w.agent.Convo(w.reader)
	refresh := func(err error) {
		var answer *xrpc.XRPCError
		require.ErrorAs(t, err, &answer)
		require.Equal(t, "ExpiredToken", answer.ErrStr)
		client.Auth.AccessJwt = client.Auth.RefreshJwt
		out, err := atproto.ServerRefreshSession(w.ctx, client)
		require.NoError(t, err)
		client.Auth.AccessJwt, client.Auth.RefreshJwt = out.AccessJwt, out.RefreshJwt
	}
	ctx, id := w.seal(client, batchctx.Post("One."), batchctx.Post("Two."), batchctx.Message(convo, "Three."))
	_, err := create(ctx, client, w.agent.DID, post("One."))
	require.NoError(t, err)
	w.pds.ExpireTokens()
	_, err = create(ctx, client, w.agent.DID, post("Two."))
	refresh(err)
	_, err = create(ctx, client, w.agent.DID, post("Two."))
	require.NoError(t, err)

	w.pds.ExpireTokens()
	w.pass(6 * time.Minute) // It is now the lookup of the members that meets it.
	_, err = w.dm(ctx, client, convo, "Three.")
	refresh(err)
	_, err = client.Resume(w.ctx, id)
	require.NoError(t, err)
	require.Equal(t, []string{"One.", "Two."}, w.texts())
	require.Len(t, w.pds.Messages(convo), 1)
}

func TestOnceATokenThatTheServerQuotesIsKeptOutOfTheLedger(t *testing.T) {
	w := newWorld(t)
	c := w.agent.Client()
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		body := `{"error":"Oops","message":"cannot take ` + r.Header.Get("Authorization") + `"}`
		return &http.Response{StatusCode: http.StatusBadGateway, Body: io.NopCloser(strings.NewReader(body))}, nil
	})}
	receipt, err := guardedxrpc.Send(w.ctx, guardedxrpc.Wrap(c, guardedxrpc.WithLedger(w.ledger), noRetries), batchctx.Post("Hi."))
	require.Contains(t, receipt.Items[0].Reason, "cannot take Bearer [token]")
	require.NotContains(t, err.Error()+receipt.String(), c.Auth.AccessJwt)
}

func TestOnceAWriteFoundAfterA4xxIsRecordedAsSent(t *testing.T) {
	w := newWorld(t)
	release, attempts := make(chan struct{}), 0
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method != applyWrites {
			return mockpds.Pass()
		}
		if attempts++; attempts == 1 {
			return mockpds.CommitLate(release)
		}
		close(release)
		return mockpds.Fail(400, "InvalidRequest")
	})
	r, err := w.client().Send(w.ctx, batchctx.Post("Hello."))
	require.NoError(t, err)
	require.Equal(t, []string{"Hello."}, w.texts())
	require.Equal(t, each(ledgerfile.Sent), w.states(r.Batch))
}

func TestOnceUnknownMessagesDoNotBlockTheRestOfTheirBatch(t *testing.T) {
	w := newWorld(t)
	c, convo := w.client(), w.agent.Convo(w.reader)
	w.pds.Inject(sendMessage, mockpds.Drop(), mockpds.Drop())
	r, _ := c.Send(w.ctx, batchctx.Message(convo, "One."), batchctx.Message(convo, "Two!"), batchctx.Message(convo, "Three?"))
	r, _ = c.Resume(w.ctx, r.Batch)
	require.Equal(t, each(ledgerfile.Unknown, ledgerfile.Unknown, ledgerfile.Sent), statesOf(r))
}

func TestOnceALikeThatFailedDoesNotCancelTheSameLikeOfALaterBatch(t *testing.T) {
	w := newWorld(t)
	like := batchctx.Record(likes, &bsky.FeedLike{Subject: strong(w.reader.Post("Look.")), CreatedAt: "2026-01-02T03:04:05Z"})
	w.pds.Inject(createRecord, mockpds.RateLimited(time.Hour))
	first, err := w.client().Send(w.ctx, like)
	require.Error(t, err)
	_, err = w.client().Send(w.ctx, like)
	require.NoError(t, err)
	first, err = w.client().Resume(w.ctx, first.Batch)
	require.NoError(t, err)
	require.Len(t, w.agent.Records(likes), 1)
	require.Equal(t, first.Items[0].URI.String(), w.agent.Records(likes)[0].URI)
}

func TestOnceNoRequestRevivesAnExpiredBatch(t *testing.T) {
	w := newWorld(t)
	ctx, id := w.seal(w.client(), batchctx.Post("Hi."))
	w.pass(2 * time.Hour)
	for _, text := range []string{"Something else.", "Hi."} {
		_, err := create(ctx, w.client(guardedxrpc.RequireApproval()), w.agent.DID, post(text))
		requireOnly(t, err, guardedxrpc.ErrRefused)
		require.Equal(t, each(ledgerfile.Expired), w.states(id))
	}
	require.Empty(t, w.texts())
}
