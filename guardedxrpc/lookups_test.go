package guardedxrpc_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/auth/oauth"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const getPosts = "app.bsky.feed.getPosts"

// methodsOf returns the requests that call makes.
func (w *world) methodsOf(call func() error) (methods []string) {
	w.Helper()
	before := len(w.pds.Requests())
	require.NoError(w, call())
	for _, r := range w.pds.Requests()[before:] {
		methods = append(methods, r.Method)
	}
	return methods
}

// answering returns a client for which answer speaks first, unless it returns nil.
func (w *world) answering(answer func(method string) *http.Response) *guardedxrpc.Client {
	c := w.agent.Client()
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if resp := answer(strings.TrimPrefix(r.URL.Path, "/xrpc/")); resp != nil {
			return resp, nil
		}
		return w.pds.RoundTrip(r)
	})}
	return guardedxrpc.New(c, guardedxrpc.WithLedger(w.ledger), guardedxrpc.WithRetries(1, time.Millisecond))
}

func denial(status int, name string, header http.Header) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(fmt.Sprintf(`{"error":%q}`, name)))}
}

func TestAReplyCostsOneLookupInEachCall(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.AutoSeal(), guardedxrpc.WithoutGuard("bot label", "it asks only once"))
	parent := func() mockpds.Record { return w.reader.Reply(w.pds.Account("other.test").Post("A thread."), "Why?") }

	assert.Equal(t, []string{getPosts, applyWrites}, w.methodsOf(func() error {
		_, err := client.Send(w.ctx, batchctx.Reply(parent().URI, "Because.").WithQuote(parent().URI))
		return err
	}))
	assert.Equal(t, []string{getPosts, createRecord}, w.methodsOf(func() error {
		_, err := create(w.ctx, client, w.agent.DID, reply(strong(w.reader.Post("How?")), "Like so."))
		return err
	}))
	assert.Equal(t, []string{getPosts, getPosts, applyWrites}, w.methodsOf(func() error {
		_, id := w.seal(client, batchctx.Reply(parent().URI, "Later."))
		_, err := client.Resume(w.ctx, id)
		return err
	}))
}

func TestAnExpiredTokenStillSealsAndThenDoesNotGetPastAGate(t *testing.T) {
	w := newWorld(t)
	client, parent := w.client(), w.reader.Post("Closed.")
	w.reader.LimitReplies(parent)
	w.pds.ExpireTokens()

	receipt, err := client.Send(w.ctx, batchctx.Reply(parent.URI, "Hi."))
	require.ErrorContains(t, err, "ExpiredToken")
	client.Auth = w.agent.Client().Auth
	_, err = client.Resume(w.ctx, receipt.Batch)
	requireRefusedBy(t, "reach", err)
}

func TestAnOAuthSessionThatLapsedDoesNotGetPastAGate(t *testing.T) {
	w := newWorld(t)
	g, session := newGateway(w)
	client, parent := w.adoptAPI(session.APIClient()), w.reader.Post("Closed.")
	w.reader.LimitReplies(parent)
	g.lapse()
	_, err := create(w.ctx, client, w.agent.DID, reply(strong(parent), "Hi."))
	requireRefusedBy(t, "reach", err)
}

func TestAMentionIsNotLeftPlainBecauseTheAppViewIsDown(t *testing.T) {
	w := newWorld(t)
	down := true
	client := w.answering(func(method string) *http.Response {
		if method == "com.atproto.identity.resolveHandle" {
			return denial(400, "InvalidRequest", nil) // as a PDS says of any handle that it does not host
		} else if down && method == getRecord {
			return denial(502, "UpstreamFailure", nil)
		}
		return nil
	})
	_, err := client.Send(w.ctx, batchctx.Post("Hello, @far.example.com"))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	require.Empty(t, w.texts())

	down = false
	_, err = client.Send(w.ctx, batchctx.Post("Hello, @far.example.com"))
	require.NoError(t, err)
	assert.NotContains(t, string(w.agent.Posts()[0].Value), "facets", "nobody has that handle")
}

func TestAClientWhoseHostIsTheChatService(t *testing.T) {
	w := newWorld(t)
	client := w.answering(func(method string) *http.Response {
		if strings.HasPrefix(method, "chat.bsky.") {
			return nil
		}
		return denial(404, "XRPCNotSupported", nil)
	})
	bot := w.pds.Account("bot.test")
	bot.LabelBot()
	convo := w.agent.Convo(w.reader)

	_, err := client.Send(w.ctx, batchctx.Message(convo, "Hello."))
	require.NoError(t, err)
	assert.Equal(t, []string{"Hello."}, w.messageTexts(convo))
	_, err = client.Send(w.ctx, batchctx.Message(w.agent.Convo(bot), "Hello."))
	requireRefusedBy(t, "known bot", err)
}

func TestABotThatHasLeftAGroupIsNotReached(t *testing.T) {
	w := newWorld(t)
	client, bot := w.client(), w.pds.Account("bot.test")
	bot.LabelBot()
	group := w.agent.Convo(w.reader, bot)
	_, err := client.Send(w.ctx, batchctx.Message(group, "Hello, all."))
	requireRefusedBy(t, "known bot", err)

	bot.Leave(group)
	_, err = client.Send(w.ctx, batchctx.Message(group, "Hello, all."))
	require.NoError(t, err)
	assert.Contains(t, w.messageTexts(group), "Hello, all.")
}

func TestTheCallerLearnsWhenARateLimitEnds(t *testing.T) {
	reset := time.Now().Add(time.Hour).Truncate(time.Second)
	for name, header := range map[string]http.Header{
		"RateLimit-Reset": {"Ratelimit-Reset": {strconv.FormatInt(reset.Unix(), 10)}},
		"Retry-After":     {"Retry-After": {"600"}, "Date": {reset.Add(-10 * time.Minute).UTC().Format(http.TimeFormat)}},
	} {
		for _, limited := range []string{getPosts, applyWrites} {
			t.Run(name+" on "+limited, func(t *testing.T) {
				w := newWorld(t)
				_, err := w.answering(func(method string) *http.Response {
					if method == limited {
						return denial(429, "RateLimitExceeded", header)
					}
					return nil
				}).Send(w.ctx, batchctx.Reply(w.reader.Post("Why?").URI, "Because."))

				var answer *xrpc.Error
				require.ErrorAs(t, err, &answer)
				require.NotNil(t, answer.Ratelimit)
				assert.True(t, reset.Equal(answer.Ratelimit.Reset), "%v", answer.Ratelimit.Reset)
				assert.ErrorContains(t, err, reset.UTC().Format(time.RFC3339))
			})
		}
	}
}

func TestADenialThatWillLastSaysWhatToChangeAndStops(t *testing.T) {
	follows := func(w *world) (items []batchctx.Item) {
		for _, handle := range []string{"a.test", "b.test", "c.test"} {
			items = append(items, batchctx.Record("app.bsky.graph.follow", map[string]any{"subject": w.pds.Account(handle).DID}))
		}
		return items
	}
	stopped := func(t *testing.T, receipt ledgerfile.Receipt, err error, remedy string) {
		t.Helper()
		require.ErrorContains(t, err, remedy)
		assert.NotErrorIs(t, err, guardedxrpc.ErrUnavailable)
		assert.Equal(t, 1, strings.Count(err.Error(), remedy))
		assert.Zero(t, receipt.Count(ledgerfile.Sent)+receipt.Count(ledgerfile.Unknown))
	}
	for name, logIn := range passwordClients {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			client := logIn(w, w.agent.PasswordWithScopes("repo:"+posts))
			message := batchctx.Message(w.agent.Convo(w.reader), "Hello.")

			receipt, err := guardedxrpc.Send(w.ctx, client, follows(w)...)
			stopped(t, receipt, err, "add that scope")
			assert.Equal(t, 1, w.count(createRecord))
			receipt, err = guardedxrpc.Send(w.ctx, client, message)
			stopped(t, receipt, err, "add that scope")
			receipt, err = guardedxrpc.Send(w.ctx, logIn(w, w.agent.PasswordWithoutDMs()), message)
			stopped(t, receipt, err, "make one that has it")
		})
	}
	t.Run("a revoked OAuth session", func(t *testing.T) {
		w := newWorld(t)
		g, session := newGateway(w)
		session.Data = &oauth.ClientSessionData{
			AccountDID: w.agent.DID, AccessToken: "revoked-access", RefreshToken: "revoked-refresh", HostURL: g.url, AuthServerTokenEndpoint: g.url + tokenEndpoint,
		}
		receipt, err := guardedxrpc.Send(w.ctx, w.adoptAPI(session.APIClient()), follows(w)...)
		stopped(t, receipt, err, "log in again")
	})
}

func TestASessionsOwnOutageIsNotTakenForItsEnd(t *testing.T) {
	w := newWorld(t)
	c := &atclient.APIClient{Host: w.pds.URL(), AccountDID: &w.agent.DID, Auth: brokenAuth{}}
	_, err := guardedxrpc.Send(w.ctx, w.adoptAPI(c), batchctx.Reply(w.reader.Post("Why?").URI, "Because."))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	assert.NotContains(t, err.Error(), "log in again")
}

type brokenAuth struct{}

func (brokenAuth) DoWithAuth(*http.Client, *http.Request, syntax.NSID) (*http.Response, error) {
	return nil, errors.New("the store of tokens is not answering")
}

func TestALookupAddsNoHeaderOfItsOwn(t *testing.T) {
	w := newWorld(t)
	c := w.agent.Client()
	c.UserAgent = new("shop/1.0")
	_, err := guardedxrpc.New(c, guardedxrpc.WithLedger(w.ledger)).Seal(w.ctx, batchctx.Reply(w.reader.Post("Why?").URI, "Because."))
	require.NoError(t, err)
	require.NotEmpty(t, w.pds.Requests())
	for _, r := range w.pds.Requests() {
		assert.Equal(t, "shop/1.0 bskyguard", r.Header.Get("User-Agent"))
		for name := range r.Header {
			assert.Contains(t, []string{"Accept-Encoding", "Authorization", "User-Agent"}, name)
		}
	}
}

func TestTwentyRepliesShareOneLookupAndOneWrite(t *testing.T) {
	w := newWorld(t)
	var items []batchctx.Item
	for i, fruit := range strings.Fields("apple pear plum fig lime date kiwi melon grape peach mango lemon cherry quince guava papaya olive sloe medlar yuzu") {
		question := w.pds.Account(fmt.Sprintf("reader%d.test", i)).Post("What do you sell?")
		items = append(items, batchctx.Reply(question.URI, fruit))
	}
	// The account's own label is asked for once in a ledger's life.
	assert.ElementsMatch(t, []string{getPosts, "com.atproto.repo.listRecords", applyWrites}, w.methodsOf(func() error {
		_, err := w.client().Send(w.ctx, items...)
		return err
	}))
	assert.Len(t, w.texts(), 20)
}

func TestSendAsksOnceForWhatARuleNeeds(t *testing.T) {
	w := newWorld(t)
	policy := filepath.Join(t.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(policy, []byte("[[rule]]\nname = 'money'\nparent-words = ['refund']\nthen = 'ask'\n"), 0o600))
	convo := w.agent.Convo(w.reader)
	_, err := w.client(guardedxrpc.WithPolicyFile(policy)).Send(w.ctx, batchctx.Message(convo, "Hello."))
	require.NoError(t, err)
	assert.Equal(t, 1, w.count("chat.bsky.convo.getMessages"))
	assert.Equal(t, []string{"Hello."}, w.messageTexts(convo))
}

func TestAMentionIsResolvedWhileItsParentIsFetched(t *testing.T) {
	w := newWorld(t)
	resolving := make(chan struct{})
	client := w.answering(func(method string) *http.Response {
		switch method {
		case "com.atproto.identity.resolveHandle":
			close(resolving)
		case getPosts:
			select {
			case <-resolving:
			case <-time.After(30 * time.Second):
				return denial(400, "TheMentionWaitedForThis", nil)
			}
		}
		return nil
	})
	_, err := client.Send(w.ctx, batchctx.Reply(w.reader.Post("Who else?").URI, "Ask @reader.test"))
	require.NoError(t, err)
	assert.Contains(t, string(w.agent.Posts()[0].Value), "facet#mention")
}
