package guardedxrpc_test

import (
	"errors"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A sender makes one write through plain indigo, and returns its URI or ID.
type sender struct {
	method string
	send   func(c *guardedxrpc.Client) (string, error)
	stored func() []string
}

func (w *world) senders() map[string]sender {
	convo := w.agent.Convo(w.reader)
	return map[string]sender{
		"post": {createRecord, func(c *guardedxrpc.Client) (string, error) {
			out, err := create(w.ctx, c, w.agent.DID, post("Good morning."))
			if err != nil {
				return "", err
			}
			return out.Uri, nil
		}, func() (uris []string) {
			for _, p := range w.agent.Posts() {
				uris = append(uris, p.URI)
			}
			return uris
		}},
		"message": {sendMessage, func(c *guardedxrpc.Client) (string, error) {
			out, err := w.dm(w.ctx, c, convo, "Good morning.")
			if err != nil {
				return "", err
			}
			return out.Id, nil
		}, func() (ids []string) {
			for _, m := range w.pds.Messages(convo) {
				ids = append(ids, m.ID)
			}
			return ids
		}},
	}
}

func eachSender(t *testing.T, test func(*world, sender)) {
	for _, kind := range []string{"post", "message"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			test(w, w.senders()[kind])
		})
	}
}

// leaveUnknown makes a write that arrives only after its caller has given up.
func (w *world) leaveUnknown(s sender) (batchID string) {
	release := make(chan struct{})
	w.pds.Inject(s.method, mockpds.CommitLate(release))
	_, err := s.send(w.client(guardedxrpc.AutoSeal(), noRetries))
	requireOnly(w, err, guardedxrpc.ErrOutcomeUnknown)
	close(release)
	unsettled, err := w.ledger.Unsettled(w.ctx)
	require.NoError(w, err)
	return unsettled[0].Batch
}

func TestRepeatGetsTheResultThatAnotherClientFound(t *testing.T) {
	for name, other := range map[string]func(w *world, batchID string) error{
		"Settle": func(w *world, _ string) error { _, err := w.client().Settle(w.ctx); return err },
		"Resume": func(w *world, id string) error { _, err := w.client().Resume(w.ctx, id); return err },
		"Settle, and the batch expires": func(w *world, _ string) error {
			defer w.pass(2 * time.Hour)
			_, err := w.client().Settle(w.ctx)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachSender(t, func(w *world, s sender) {
				require.NoError(w, other(w, w.leaveUnknown(s)))
				first, err := s.send(w.client(guardedxrpc.AutoSeal()))
				require.NoError(w, err)
				require.Equal(w, []string{first}, s.stored())

				// Its caller has the result, so the same words are now a new write.
				_, err = s.send(w.client(guardedxrpc.AutoSeal()))
				requireRefusedBy(w.T, "repeat", err)
				second, err := s.send(w.client(guardedxrpc.AutoSeal(), mayRepeat))
				require.NoError(w, err)
				require.Equal(w, []string{first, second}, s.stored())
			})
		})
	}
}

func TestRepeatJoinsAnUnknownWriteForADayAtMost(t *testing.T) {
	eachSender(t, func(w *world, s sender) {
		w.leaveUnknown(s)
		w.pass(25 * time.Hour)
		today, err := s.send(w.client(guardedxrpc.AutoSeal()))
		require.NoError(w, err)
		require.Len(w, s.stored(), 2)
		require.Equal(w, today, s.stored()[1])
	})
}

// holdUntil has the server hold each request for method until n have come.
func (w *world) holdUntil(method string, n int) {
	var arrived sync.WaitGroup
	arrived.Add(n)
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == method {
			arrived.Done()
			arrived.Wait()
		}
		return mockpds.Pass()
	})
}

// atOnce makes n calls together, and returns what each did.
func atOnce[T any](t require.TestingT, n int, call func(i int) (T, error)) []T {
	results, errs := make([]T, n), make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { results[i], errs[i] = call(i) })
	}
	wg.Wait()
	require.NoError(t, errors.Join(errs...))
	return results
}

func TestEqualCallsAtOnceAreSeparateWrites(t *testing.T) {
	eachSender(t, func(w *world, s sender) {
		w.holdUntil(s.method, 10)
		told := atOnce(w, 10, func(int) (string, error) { return s.send(w.client(guardedxrpc.AutoSeal(), mayRepeat)) })
		require.ElementsMatch(w, s.stored(), told)
	})
}

func TestEqualMessagesAtOnceHaveReceiptsThatAgreeWithTheConversation(t *testing.T) {
	w := newWorld(t)
	convo, path := w.agent.Convo(w.reader), ledgertest.File(t)
	w.pds.InjectFunc(func(mockpds.Request) mockpds.Fault { return mockpds.Delay(5 * time.Millisecond) })
	var processes []*guardedxrpc.Client
	for range 10 {
		processes = append(processes, w.client(guardedxrpc.WithLedger(ledgertest.Open(t, path)), mayRepeat))
	}
	told := atOnce(t, 10, func(i int) (string, error) {
		r, err := processes[i].Send(w.ctx, batchctx.Message(convo, "Hi."))
		if err != nil {
			return "", err
		}
		return r.Items[0].MessageID, nil
	})
	require.ElementsMatch(t, w.senders()["message"].stored(), told)
}

func TestEqualItemsOfOneBatchSentAtOnceAreEachSent(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	ctx, _ := w.seal(w.client(mayRepeat), batchctx.Message(convo, "Hi."), batchctx.Message(convo, "Hi."))
	w.holdUntil(sendMessage, 2)
	atOnce(t, 2, func(int) (any, error) { return w.dm(ctx, w.client(mayRepeat), convo, "Hi.") })
	require.Len(t, w.pds.Messages(convo), 2)
}

func TestEqualCreatesUnderTheCallersOwnKeysAreSeparateWrites(t *testing.T) {
	w := newWorld(t)
	client, release := w.client(guardedxrpc.AutoSeal(), noRetries, mayRepeat), make(chan struct{})
	under := func(rkey string) (*atproto.RepoCreateRecord_Output, error) {
		return atproto.RepoCreateRecord(w.ctx, client, &atproto.RepoCreateRecord_Input{
			Repo: w.agent.DID.String(), Collection: posts, Rkey: &rkey, Record: &lexutil.LexiconTypeDecoder{Val: post("Hi.")},
		})
	}
	w.pds.Inject(createRecord, mockpds.CommitLate(release))
	_, err := under("3kaaaaaaaaa22")
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	close(release)
	for _, rkey := range []string{"3kbbbbbbbbb22", "3kaaaaaaaaa22"} {
		out, err := under(rkey)
		require.NoError(t, err)
		require.Equal(t, rkey, path.Base(out.Uri))
	}
	require.Len(t, w.texts(), 2)
}

func TestWhatWasDeletedStaysDeleted(t *testing.T) {
	for name, tt := range map[string]struct {
		lookups []mockpds.Fault // when it is deleted
		want    ledgerfile.State
	}{
		"it is found first": {nil, ledgerfile.Sent},
		"it is never found": {times(4, mockpds.Fail(502, "UpstreamFailure")), ledgerfile.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := w.senders()["post"]
			id := w.leaveUnknown(s)
			w.pds.Inject(getRecord, tt.lookups...)
			_, err := w.client().Send(w.ctx, batchctx.Delete(s.stored()[0]))
			require.NoError(t, err)

			r, _ := w.client().Resume(w.ctx, id)
			require.Equal(t, each(tt.want), statesOf(r))
			require.Empty(t, s.stored())
		})
	}
}

func TestAMessageIsJudgedByTheConversationsOrderAndNotByOurClock(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	w.pass(200 * time.Millisecond)
	w.pds.Inject(sendMessage, mockpds.LoseResponse())
	r, err := w.client().Send(w.ctx, batchctx.Message(convo, "Hi."))
	require.NoError(t, err)
	require.Equal(t, w.pds.Messages(convo)[0].ID, r.Items[0].MessageID)

	w.pass(-time.Minute)
	w.agent.Message(w.reader, "Again.")
	w.pds.Inject(sendMessage, mockpds.Drop())
	r, err = w.client().Send(w.ctx, batchctx.Message(convo, "Again."))
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, each(ledgerfile.Unknown), statesOf(r))
}

func TestARefusedWriteThatIsRetriedIsRecordedOnce(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "answers at once"))
	parent := strong(w.reader.Post("Hello?"))
	ctx, _ := w.seal(w.client(), batchctx.Post("Hi."))
	undated := post("Hi.")
	undated.CreatedAt = "yesterday"
	retry := func() int {
		_, auto := create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, reply(parent, "Hello."))
		r, sent := w.client().Send(w.ctx, batchctx.Thread(parent.Uri, "One.", "Two.")...)
		_, sealed := create(ctx, w.client(), w.agent.DID, undated)
		requireRefusedBy(t, "known bot", auto)
		requireRefusedBy(t, "known bot", sent)
		requireRefusedBy(t, "well-formed", sealed)
		require.Equal(t, 2, r.Count(ledgerfile.Refused))
		return len(ledgertest.Rows(t, w.ledger))
	}
	rows := retry()
	for range 5 {
		require.Equal(t, rows, retry())
	}
	report, err := w.ledger.Report(w.ctx, ledgerfile.ReportOptions{})
	require.NoError(t, err)
	require.Equal(t, 3, report.Total.States[ledgerfile.Refused])

	require.NoError(t, w.ledger.ClearBot(w.ctx, w.reader.DID, "a person after all"))
	_, err = create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, reply(parent, "Hello."))
	require.NoError(t, err)
	require.Equal(t, []string{"Hello."}, w.texts())
}

// Between two attempts the first call's item is failed, and yet not free for
// another call to take.
func TestAnEqualPostDoesNotTakeOverACallThatWaitsToRetry(t *testing.T) {
	for name, tc := range map[string]struct {
		rkeys        [2]*string
		otherProcess bool
	}{
		"in the same process":                  {},
		"in another, under an rkey of its own": {[2]*string{new("3kaaaaaaaaaa2"), new("3kaaaaaaaaaa3")}, true},
	} {
		t.Run(name, func(t *testing.T) {
			w, path := newWorld(t), filepath.Join(t.TempDir(), "ledger.jsonl")
			w.ledger = ledgertest.Open(t, path)
			second := w.ledger
			if tc.otherProcess {
				second = ledgertest.Open(t, path)
			}
			post := func(l *ledgerfile.Ledger, rkey *string) string {
				out, err := atproto.RepoCreateRecord(w.ctx, w.client(guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(l), mayRepeat), &atproto.RepoCreateRecord_Input{
					Repo: w.agent.DID.String(), Collection: posts, Rkey: rkey,
					Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: "Good morning.", CreatedAt: "2026-01-02T03:04:05Z"}},
				})
				if err != nil {
					return err.Error()
				}
				return out.Uri
			}
			w.pds.Inject(createRecord, mockpds.RateLimited(time.Second))
			first := make(chan string, 1)
			go func() { first <- post(w.ledger, tc.rkeys[0]) }()
			require.Eventually(t, func() bool {
				arrived := w.count(createRecord) > 0
				unsettled, err := second.Unsettled(w.ctx)
				return arrived && err == nil && len(unsettled) == 0
			}, 30*time.Second, time.Millisecond)

			told := []string{post(second, tc.rkeys[1]), <-first}
			stored := w.agent.Posts()
			require.Len(t, stored, 2)
			require.ElementsMatch(t, []string{stored[0].URI, stored[1].URI}, told)
		})
	}
}
