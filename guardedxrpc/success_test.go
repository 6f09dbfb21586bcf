package guardedxrpc_test

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// behindGateway returns a client with the options that the gateway gives its own.
func (w *world) behindGateway(opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return w.client(append(opts, guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent())...)
}

// approveTheDraft requires that err left one draft waiting, and sends that.
func (w *world) approveTheDraft(err error) {
	w.Helper()
	require.ErrorIs(w, err, guardedxrpc.ErrAwaitingApproval)
	pending, err := w.ledger.Pending(w.ctx)
	require.NoError(w, err)
	require.Len(w, pending, 1)
	require.NoError(w, w.ledger.Approve(w.ctx, pending[0].Batch, "owner"))
	_, err = w.client().ResumeAll(w.ctx)
	require.NoError(w, err)
}

// postAt is a post that was written some seconds ago.
func postAt(text string, secondsAgo int) *bsky.FeedPost {
	return &bsky.FeedPost{Text: text, CreatedAt: time.Now().Add(time.Duration(-secondsAgo) * time.Second).UTC().Format(time.RFC3339)}
}

func TestTheSameAnswerToANewQuestionIsANewDraft(t *testing.T) {
	w := newWorld(t)
	c, convo := w.behindGateway(guardedxrpc.RequireApproval()), w.agent.Convo(w.reader)
	_, err := w.dm(w.ctx, c, convo, "Yes.")
	w.approveTheDraft(err)
	again, err := w.dm(w.ctx, c, convo, "Yes.")
	require.NoError(t, err)
	require.Equal(t, w.pds.Messages(convo)[0].ID, again.Id)

	w.reader.Message(w.agent, "And on Sundays?")
	_, err = w.dm(w.ctx, c, convo, "Yes.")
	w.approveTheDraft(err)
	require.Equal(t, []string{"Yes.", "And on Sundays?", "Yes."}, w.messageTexts(convo))
}

func TestAPostAfterADifferentOneIsANewDraft(t *testing.T) {
	w := newWorld(t)
	c := w.behindGateway(guardedxrpc.RequireApproval())
	said := []*bsky.FeedPost{postAt("The shop is open.", 30), postAt("The shop is closed.", 20), postAt("The shop is open.", 10)}
	for i, p := range said {
		_, err := create(w.ctx, c, w.agent.DID, p)
		w.approveTheDraft(err)
		if i == 1 { // The first request itself, sent again, is still the first post.
			out, err := create(w.ctx, c, w.agent.DID, said[0])
			require.NoError(t, err)
			require.Equal(t, w.agent.Posts()[0].URI, out.Uri)
		}
	}
	require.Equal(t, []string{"The shop is open.", "The shop is closed.", "The shop is open."}, w.texts())
}

func TestNobodyIsGivenTheAddressOfADeletedPost(t *testing.T) {
	deleteInTheApp := func(w *world) {
		in := &atproto.RepoDeleteRecord_Input{Repo: w.agent.DID.String(), Collection: posts, Rkey: path.Base(w.agent.Posts()[0].URI)}
		_, err := atproto.RepoDeleteRecord(w.ctx, w.agent.Client(), in)
		require.NoError(w, err)
	}
	p := post("We have rye again, and plenty of it, until it runs out.")
	t.Run("a draft", func(t *testing.T) {
		w := newWorld(t)
		for range 3 {
			_, err := create(w.ctx, w.behindGateway(guardedxrpc.RequireApproval()), w.agent.DID, p)
			w.approveTheDraft(err)
			require.Equal(t, []string{p.Text}, w.texts())
			deleteInTheApp(w)
		}
	})
	t.Run("the same bytes", func(t *testing.T) {
		w := newWorld(t)
		for range 3 {
			out, err := create(w.ctx, w.behindGateway(), w.agent.DID, p)
			require.NoError(t, err)
			require.Equal(t, w.agent.Posts()[0].URI, out.Uri)
			deleteInTheApp(w)
		}
	})
	t.Run("a sealed item", func(t *testing.T) {
		w := newWorld(t)
		ctx, _ := w.seal(w.client(), batchctx.Post(p.Text))
		_, err := create(ctx, w.client(), w.agent.DID, p)
		require.NoError(t, err)
		deleteInTheApp(w)
		_, err = create(ctx, w.client(), w.agent.DID, p)
		require.ErrorContains(t, err, "has been deleted since")
		require.Empty(t, w.texts())
	})
}

func TestAPutThatWasWrittenOverIsANewDraft(t *testing.T) {
	w := newWorld(t)
	for _, status := range []string{"open", "closed", "open"} {
		in := map[string]any{"repo": w.agent.DID, "collection": "com.example.status", "rkey": "self", "record": map[string]string{"is": status}}
		w.approveTheDraft(w.behindGateway(guardedxrpc.RequireApproval()).Do(w.ctx, "POST", "application/json", putRecord, nil, in, nil))
		require.Contains(t, string(w.agent.Records("com.example.status")[0].Value), status)
	}
}

func TestAMessageSentAgainAfterABrokenConnectionGoesOnce(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	for range 2 {
		out, err := w.dm(w.ctx, w.behindGateway(), convo, "It has shipped.")
		require.NoError(t, err)
		require.Equal(t, w.pds.Messages(convo)[0].ID, out.Id)
	}
	_, err := w.dm(w.ctx, w.behindGateway(), convo, "It comes on Monday.")
	require.NoError(t, err)
	_, err = w.dm(w.ctx, w.behindGateway(), convo, "It has shipped.")
	requireRefusedBy(t, "repeat", err)
	require.Equal(t, []string{"It has shipped.", "It comes on Monday."}, w.messageTexts(convo))
}

func TestEqualMessagesThatAnswerDifferentOnesAreTwo(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	yes := func(question string) batchctx.Item {
		return batchctx.MessageRecord(convo, json.RawMessage(`{"replyTo":{"messageId":"`+w.reader.Message(w.agent, question).ID+`"},"text":"Yes."}`))
	}
	first, second := yes("Rye?"), yes("Spelt?")
	w.pds.Inject(sendMessage, mockpds.Drop())
	r, err := w.client().Send(w.ctx, first, second)
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, each(ledgerfile.Unknown, ledgerfile.Sent), statesOf(r))

	// One that another program sends is no sign that the first arrived.
	w.agent.Message(w.reader, "Yes.")
	settled, err := w.client().Settle(w.ctx)
	require.NoError(t, err)
	require.Equal(t, each(ledgerfile.Unknown, ledgerfile.Sent), statesOf(settled[0]))
}

func TestTwoWorkersWithTheSameWordsPostOnce(t *testing.T) {
	w, file := newWorld(t), ledgertest.File(t)
	w.pds.Inject(createRecord, mockpds.Delay(100*time.Millisecond))
	errs := make([]error, 2)
	var wg sync.WaitGroup
	for i := range errs {
		c := w.client(guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgertest.Open(t, file)))
		wg.Go(func() { _, errs[i] = create(w.ctx, c, w.agent.DID, post("Fresh bread.")) })
		time.Sleep(40 * time.Millisecond)
	}
	wg.Wait()
	require.Equal(t, []string{"Fresh bread."}, w.texts())
	require.NotEqual(t, errs[0] == nil, errs[1] == nil, "one is told that it was sent")
}

func TestSendingWhatAlreadyWaitsGivesItsBatch(t *testing.T) {
	w := newWorld(t)
	items := append(batchctx.Thread("", "One.", "Two."), batchctx.Reply(w.reader.Post("Rye?").URI, "Yes."))
	first, err := w.client(guardedxrpc.RequireApproval()).Send(w.ctx, items...)
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	second, err := w.client(guardedxrpc.RequireApproval()).Send(w.ctx, items...)
	assert.Equal(t, first.Batch, second.Batch)
	w.approveTheDraft(err)
	require.Equal(t, []string{"One.", "Two.", "Yes."}, w.texts())

	_, err = w.client(guardedxrpc.RequireApproval()).Send(w.ctx, items[2])
	requireRefusedBy(t, "repeat", err)
}

func TestADraftTooLargeToShowIsRefused(t *testing.T) {
	w := newWorld(t)
	for want, extra := range map[string]string{
		"over the limit of 256 bytes": fmt.Sprintf(`%q:[1]`, strings.Repeat("k", 4000)),
		"limit of 5000 values":        `"k":[` + strings.Repeat("1,", 50_000) + `1]`,
	} {
		record := json.RawMessage(`{"text":"Hi.",` + extra + `}`)
		_, err := w.client().Send(w.ctx, batchctx.Record(posts, record))
		assert.ErrorContains(t, err, want)
		_, err = w.client(guardedxrpc.RequireApproval()).Send(w.ctx, batchctx.Record("com.example.table", record))
		assert.ErrorContains(t, err, want)
		_, err = w.client().Send(w.ctx, batchctx.Record("com.example.table", record))
		assert.NoError(t, err)
	}
	require.Empty(t, w.texts())
}
