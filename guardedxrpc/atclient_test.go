package guardedxrpc_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/atclient"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	refreshSession = "com.atproto.server.refreshSession"
	chatService    = "did:web:api.bsky.chat#bsky_chat"
)

// api logs the agent in with an atclient, which is not yet guarded.
func (w *world) api(password string) *atclient.APIClient {
	api, err := atclient.LoginWithPasswordHost(w.ctx, w.pds.URL(), w.agent.Handle, password, "", nil)
	require.NoError(w, err)
	return api
}

func (w *world) adoptAPI(api *atclient.APIClient) *atclient.APIClient {
	return guardedxrpc.WrapAPI(api, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(w.ledger))
}

func (w *world) messageTexts(convo string) (texts []string) {
	for _, m := range w.pds.Messages(convo) {
		texts = append(texts, m.Text)
	}
	return texts
}

// message sends a DM as an agent would, through a copy of its client.
func (w *world) message(client lexutil.LexClient, convo, text string) error {
	switch c := client.(type) {
	case *atclient.APIClient:
		client = c.WithService(chatService)
	case *xrpc.Client:
		copied := *c
		copied.Headers = map[string]string{"Atproto-Proxy": chatService}
		client = &copied
	}
	_, err := chat.ConvoSendMessage(w.ctx, client, &chat.ConvoSendMessage_Input{ConvoId: convo, Message: &chat.ConvoDefs_MessageInput{Text: text}})
	return err
}

// The reference cannot be made to expire a token, so the expiry is played under
// the guard. The refresh and the writes are the server's own.
func TestAPIRefreshesAPasswordSessionInMidBatch(t *testing.T) {
	scenario(t, func(s scene) {
		var expired string
		refreshes := 0
		api, err := atclient.LoginWithPasswordHost(s.ctx, s.agent.Host, s.agent.Auth.Handle, s.agent.Password, "",
			func(context.Context, atclient.PasswordSessionData) { expired, refreshes = "", refreshes+1 })
		require.NoError(s, err)
		api.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
			if expired == "" || r.Header.Get("Authorization") != "Bearer "+expired {
				return http.DefaultTransport.RoundTrip(r)
			}
			answer := httptest.NewRecorder()
			answer.Header().Set("Content-Type", "application/json")
			answer.WriteHeader(http.StatusBadRequest)
			err := json.NewEncoder(answer).Encode(xrpc.XRPCError{ErrStr: "ExpiredToken"})
			return answer.Result(), err
		})}
		guardedxrpc.WrapAPI(api, guardedxrpc.WithLedger(s.ledger))

		question, texts := s.says(s.reader, "Why Go?"), []string{"It is small.", "Builds are quick.", "There is gofmt."}
		batch, err := guardedxrpc.Seal(s.ctx, api,
			batchctx.Reply(question.Uri, texts[0]), batchctx.Reply(question.Uri, texts[1]), batchctx.Reply(question.Uri, texts[2]))
		require.NoError(s, err)
		ctx := batchctx.NewContext(s.ctx, batch)
		var want []lexutil.CBOR
		for _, text := range texts {
			want = append(want, reply(question, text))
			_, err := create(ctx, api, s.agent.DID(), want[len(want)-1])
			require.NoError(s, err)
			expired, _ = api.Auth.(*atclient.PasswordAuth).GetTokens()
		}
		require.Equal(s, 2, refreshes)

		_, err = create(ctx, api, s.agent.DID(), reply(question, "This was never sealed."))
		requireRefusedBy(s, "seal", err)
		s.requireRecords(posts, want...)
		receipt, err := s.ledger.Receipt(s.ctx, batch.ID())
		require.NoError(s, err)
		require.Equal(s, 3, receipt.Count(ledgerfile.Sent))
	})
}

func TestAPIUnderAutoSealRefreshesAndIsStillGuarded(t *testing.T) {
	w := newWorld(t)
	api := w.adoptAPI(w.api(w.agent.Password))
	w.pds.ExpireTokens()
	w.requireGuarded(api)
	require.Equal(t, 1, w.count(refreshSession))
}

func TestAPIRefreshesOnceForManyWriters(t *testing.T) {
	w := newWorld(t)
	api := w.adoptAPI(w.api(w.agent.Password))
	w.pds.ExpireTokens()
	var want []string
	var writers sync.WaitGroup
	for n := range 8 {
		text := fmt.Sprint("Post ", n)
		want = append(want, text)
		writers.Go(func() {
			_, err := create(w.ctx, api, w.agent.DID, post(text))
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	require.ElementsMatch(t, want, w.texts())
	require.Equal(t, 1, w.count(refreshSession))
}

func TestAPIRefreshesWhenALookupMeetsTheExpiredToken(t *testing.T) {
	w := newWorld(t)
	api, convo := w.adoptAPI(w.api(w.agent.Password)), w.agent.Convo(w.reader)
	w.pds.ExpireTokens()
	require.NoError(t, w.message(api, convo, "Hello."))
	require.Equal(t, 1, w.count(sendMessage))

	require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "answers within a second"))
	requireRefusedBy(t, "known bot", w.message(api, convo, "Hello again."))
	require.Equal(t, []string{"Hello."}, w.messageTexts(convo))
}

func TestAPISendRefreshesBetweenItsRequests(t *testing.T) {
	w := newWorld(t)
	api, convo := guardedxrpc.WrapAPI(w.api(w.agent.Password), guardedxrpc.WithLedger(w.ledger)), w.agent.Convo(w.reader)
	var once sync.Once
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == sendMessage {
			once.Do(w.pds.ExpireTokens)
		}
		return mockpds.Pass()
	})
	receipt, err := guardedxrpc.Send(w.ctx, api, batchctx.Post("Hello."), batchctx.Message(convo, "One."), batchctx.Message(convo, "Two."))
	require.NoError(t, err)
	require.Equal(t, 3, receipt.Count(ledgerfile.Sent))
	require.Equal(t, []string{"Hello."}, w.texts())
	require.Equal(t, []string{"One.", "Two."}, w.messageTexts(convo))
	require.Equal(t, 1, w.count(refreshSession))
}
