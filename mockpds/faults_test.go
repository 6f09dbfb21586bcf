package mockpds_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/jarcoal/httpmock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

// everyWayIn runs test over a socket, the RoundTripper and the Responder.
func everyWayIn(t *testing.T, test func(*testing.T, *mockpds.Server, *mockpds.Account, *xrpc.Client)) {
	for _, way := range []string{"socket", "round tripper", "responder"} {
		t.Run(way, func(t *testing.T) {
			pds := mockpds.NewServer()
			if way == "socket" {
				pds = mockpds.New(t)
			}
			agent := pds.Account("agent.test")
			client := agent.Client()
			if way == "responder" {
				transport := httpmock.NewMockTransport()
				transport.RegisterNoResponder(pds.Responder())
				client.Client.Transport, client.Host = transport, "https://agent.test"
			}
			test(t, pds, agent, client)
		})
	}
}

func TestFaults(t *testing.T) {
	for _, tt := range []struct {
		name    string
		fault   mockpds.Fault
		outcome string
		status  int
		commits bool
	}{
		{"Pass", mockpds.Pass(), ok, 200, true},
		{"Fail", mockpds.Fail(503, "NotEnoughResources"), "503 NotEnoughResources", 503, false},
		{"Drop", mockpds.Drop(), lost, 0, false},
		{"LoseResponse", mockpds.LoseResponse(), lost, 0, true},
		{"FailAfterCommit", mockpds.FailAfterCommit(502), "502 UpstreamFailure", 502, true},
		{"CommitLate", mockpds.CommitLate(nil), lost, 0, false},
		{"Delay", mockpds.Delay(time.Millisecond), ok, 200, true},
		{"RateLimited", mockpds.RateLimited(time.Minute), "429 RateLimitExceeded", 429, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			everyWayIn(t, func(t *testing.T, pds *mockpds.Server, agent *mockpds.Account, client *xrpc.Client) {
				pds.Inject(createRecord, mockpds.Pass(), tt.fault)
				require.NoError(t, post(t.Context(), client, "before"))
				assert.Equal(t, tt.outcome, outcome(post(t.Context(), client, "during")))
				require.NoError(t, post(t.Context(), client, "after"))

				want := []string{"before", "after"}
				if tt.commits {
					want = []string{"before", "during", "after"}
				}
				assert.Equal(t, want, texts(agent))
				require.Len(t, pds.Requests(), 3)
				assert.Equal(t, tt.status, pds.Requests()[1].Status)
			})
		})
	}
}

func TestDroppedReadIsNotRepeatedByNetHTTP(t *testing.T) {
	everyWayIn(t, func(t *testing.T, pds *mockpds.Server, _ *mockpds.Account, client *xrpc.Client) {
		pds.Inject("com.atproto.server.getSession", mockpds.Pass(), mockpds.Drop())
		assert.Equal(t, ok, outcomeOf(atproto.ServerGetSession(t.Context(), client)))
		assert.Equal(t, lost, outcomeOf(atproto.ServerGetSession(t.Context(), client)))
		assert.Len(t, pds.Requests(), 2)
	})
}

func TestCommitLateLandsOnRelease(t *testing.T) {
	everyWayIn(t, func(t *testing.T, pds *mockpds.Server, agent *mockpds.Account, client *xrpc.Client) {
		release := make(chan struct{})
		pds.Inject(createRecord, mockpds.CommitLate(release))
		require.Error(t, post(t.Context(), client, "late"))
		require.NoError(t, post(t.Context(), client, "prompt"))
		pds.ExpireTokens()
		close(release)
		assert.Equal(t, []string{"prompt", "late"}, texts(agent))
	})
}

func TestDelayCommitsAfterTheClientLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pds := mockpds.NewServer()
		agent := pds.Account("agent.test")
		pds.Inject(createRecord, mockpds.Delay(time.Minute))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		require.ErrorIs(t, post(ctx, agent.Client(), "slow"), context.DeadlineExceeded)
		assert.Empty(t, texts(agent))
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"slow"}, texts(agent))
	})
}

func TestCloseEndsADelay(t *testing.T) {
	everyWayIn(t, func(t *testing.T, pds *mockpds.Server, agent *mockpds.Account, client *xrpc.Client) {
		arrived, result := make(chan struct{}), make(chan error)
		pds.InjectFunc(func(mockpds.Request) mockpds.Fault {
			close(arrived)
			return mockpds.Delay(time.Hour)
		})
		go func() { result <- post(t.Context(), client, "slow") }()
		<-arrived
		pds.Close()
		assert.Equal(t, lost, outcome(<-result))
		assert.Empty(t, texts(agent))
	})
}

func TestInjectFunc(t *testing.T) {
	everyWayIn(t, func(t *testing.T, pds *mockpds.Server, agent *mockpds.Account, client *xrpc.Client) {
		pds.Inject(createRecord, mockpds.Pass())
		pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
			if len(agent.Posts()) > 0 && strings.Contains(string(r.Body), "unlucky") {
				return mockpds.Drop()
			}
			return mockpds.Pass()
		})
		assert.NoError(t, post(t.Context(), client, "unlucky, but queued"))
		assert.Error(t, post(t.Context(), client, "unlucky"))
		assert.NoError(t, post(t.Context(), client, "lucky"))
		pds.InjectFunc(nil)
		assert.NoError(t, post(t.Context(), client, "unlucky no more"))
	})
}

func TestRateLimitedHeaders(t *testing.T) {
	pds := mockpds.NewServer(mockpds.WithClock(func() time.Time { return time.Unix(1737648100, 0) }))
	pds.Inject(createRecord, mockpds.RateLimited(64*time.Second))
	resp, err := (&http.Client{Transport: pds}).Post(pds.URL()+"/xrpc/"+createRecord, "application/json", nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	for name, want := range map[string]string{
		"Retry-After": "64", "RateLimit-Reset": "1737648164", "RateLimit-Remaining": "0", "RateLimit-Limit": "5000", "RateLimit-Policy": "5000;w=3600",
	} {
		assert.Equal(t, want, resp.Header.Get(name), name)
	}
}

func TestFaultsForGetRecordReachOnlyTheLookupsThatReplaceIt(t *testing.T) {
	const (
		getRecord    = "com.atproto.repo.getRecord"
		down         = "502 UpstreamFailure"
		useGetRecord = "501 MethodNotImplemented"
	)
	outage := mockpds.Fail(http.StatusBadGateway, "UpstreamFailure")
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	theirs, lookups := reader.Post("Hello."), agent.Client()
	lookups.UserAgent = new("agent/1.0 bskyguard")
	getPosts := func() string { return outcomeOf(bsky.FeedGetPosts(t.Context(), lookups, []string{theirs.URI})) }
	getProfiles := func() string {
		return outcomeOf(bsky.ActorGetProfiles(t.Context(), lookups, []string{reader.DID.String()}))
	}
	breakRecords := func(collection string, fault mockpds.Fault) {
		pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
			if r.Method == getRecord && r.Query.Get("repo") == reader.DID.String() && r.Query.Get("collection") == collection {
				return fault
			}
			return mockpds.Pass()
		})
	}

	pds.Inject(getRecord, outage)
	assert.NotNil(t, seen(t, agent, theirs), "the agent's own call")
	assert.Equal(t, []string{useGetRecord, useGetRecord, down, ok}, []string{getPosts(), getProfiles(), fetch(t, reader, theirs), getPosts()})

	breakRecords(posts, outage)
	assert.NotNil(t, seen(t, agent, theirs), "the agent's own call")
	assert.Equal(t, []string{down, ok}, []string{getPosts(), getProfiles()})

	breakRecords(profiles, outage)
	assert.Equal(t, []string{down, down}, []string{getPosts(), getProfiles()}, "a post's view holds its author's labels")

	breakRecords(posts, mockpds.Fail(http.StatusBadRequest, "RecordNotFound"))
	assert.Equal(t, []string{useGetRecord, notFound}, []string{getPosts(), fetch(t, reader, theirs)})

	var failed atomic.Bool
	pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == getRecord && !failed.Swap(true) {
			return outage
		}
		return mockpds.Pass()
	})
	assert.Equal(t, []string{down, ok}, []string{getPosts(), getPosts()})
}
