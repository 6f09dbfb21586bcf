package guardedxrpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/auth/oauth"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A scene is an agent, and a reader on another PDS.
type scene struct {
	*testing.T
	ctx           context.Context
	hosts         testbed.Hosts
	agent, reader *testbed.Account
	oauth         *oauth.ClientSession // the agent's; nil if it uses its password
	ledger        *ledgerfile.Ledger
}

// scenario plays on the mock and on the reference, with a password.
func scenario(t *testing.T, play func(s scene)) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) { play(newScene(t, hosts, nil)) })
}

// everyLogin is scenario with broad and narrow OAuth scopes too. play gets the
// agent's client from connect.
func everyLogin(t *testing.T, play func(s scene)) {
	testbed.EachLogin(t, func(t *testing.T, hosts testbed.Hosts, scopes []string) { play(newScene(t, hosts, scopes)) })
}

func newScene(t *testing.T, hosts testbed.Hosts, scopes []string) scene {
	s := scene{T: t, ctx: t.Context(), hosts: hosts, ledger: ledgerfile.Memory()}
	var err error
	s.agent, err = testbed.SignUp(s.ctx, hosts.Home, "agent")
	require.NoError(t, err)
	s.reader, err = testbed.SignUp(s.ctx, hosts.Away, "reader")
	require.NoError(t, err)
	if scopes != nil {
		s.oauth, err = s.agent.OAuth(s.ctx, scopes...)
		require.NoError(t, err)
	}
	return s
}

// indexed waits until the AppView has seen what has been written.
func (s scene) indexed() { require.NoError(s, s.hosts.Indexed(s.ctx)) }

// connect returns a guarded client with the scene's kind of login.
func (s scene) connect(opts ...guardedxrpc.Option) lexutil.LexClient {
	if s.oauth == nil {
		return s.guard(s.agent.Client(), opts...)
	}
	return guardedxrpc.WrapAPI(s.oauth.APIClient(), append(opts, guardedxrpc.WithLedger(s.ledger))...)
}

// connectFaulty is connect for a client whose writes meet faults, as for proxy.
func (s scene) connectFaulty(choose func(n int) testbed.Fault, opts ...guardedxrpc.Option) lexutil.LexClient {
	if s.oauth == nil {
		return s.guard(s.faulty(choose), opts...)
	}
	c := s.oauth.APIClient()
	c.Client = testbed.Through(s.proxy(choose))
	return guardedxrpc.WrapAPI(c, append(opts, guardedxrpc.WithLedger(s.ledger))...)
}

// mustRepeat reports whether it is the caller's turn to send again. Under OAuth
// the guard cannot, because a DPoP proof is good for one request.
func (s scene) mustRepeat(err error) bool {
	return s.oauth != nil && errors.Is(err, guardedxrpc.ErrOutcomeUnknown)
}

func (s scene) guard(c *xrpc.Client, opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return guardedxrpc.New(c, append(opts, guardedxrpc.WithLedger(s.ledger), guardedxrpc.WithRetries(3, time.Millisecond))...)
}

// says posts without the guard, and waits for the index. A thread is given from its root down.
func (s scene) says(who *testbed.Account, text string, thread ...*atproto.RepoStrongRef) *atproto.RepoStrongRef {
	var reply *bsky.FeedPost_ReplyRef
	if len(thread) > 0 {
		reply = &bsky.FeedPost_ReplyRef{Root: thread[0], Parent: thread[len(thread)-1]}
	}
	ref, err := who.Post(s.ctx, text, reply)
	require.NoError(s, err)
	s.indexed()
	return ref
}

func (s scene) stored(collection string) []testbed.Record {
	records, err := s.agent.Records(s.ctx, collection)
	require.NoError(s, err)
	return records
}

func (s scene) posts() (all []bsky.FeedPost) {
	for _, r := range s.stored(posts) {
		var p bsky.FeedPost
		require.NoError(s, json.Unmarshal(r.Value, &p))
		all = append(all, p)
	}
	return all
}

// proxy gives each write the fault that choose picks for it, counting from 0.
func (s scene) proxy(choose func(n int) testbed.Fault) *httptest.Server {
	var n atomic.Int64
	proxy, err := testbed.Proxy(s.agent.Host, func(r *http.Request) testbed.Fault {
		if r.Method != http.MethodPost || !strings.HasPrefix(r.URL.Path, "/xrpc/") {
			return testbed.Pass
		}
		return choose(int(n.Add(1) - 1))
	})
	require.NoError(s, err)
	s.Cleanup(proxy.Close)
	return proxy
}

// faulty returns an unguarded client that sends through proxy, with a password.
func (s scene) faulty(choose func(n int) testbed.Fault) *xrpc.Client {
	c := s.agent.Client()
	c.Host = s.proxy(choose).URL
	return c
}
