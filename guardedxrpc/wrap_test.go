package guardedxrpc_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/cookiejar"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/jarcoal/httpmock"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// adopt is the one line that an existing agent adds, with the test's ledger.
func (w *world) adopt(c *xrpc.Client, opts ...guardedxrpc.Option) *xrpc.Client {
	return guardedxrpc.Wrap(c, append(opts, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(w.ledger))...)
}

// requireGuarded has c answer the reader, and then try again once the reader is
// known to be a bot.
func (w *world) requireGuarded(c lexutil.LexClient) {
	w.Helper()
	question := strong(w.reader.Post("Why Go?"))
	_, err := create(w.ctx, c, w.agent.DID, reply(question, "It is small."))
	require.NoError(w, err)

	require.NoError(w, w.ledger.MarkBot(w.ctx, w.reader.DID, "answers within a second"))
	_, err = create(w.ctx, c, w.agent.DID, reply(question, "And it builds quickly."))
	requireRefusedBy(w, "known bot", err)
	require.Equal(w, []string{"It is small."}, w.texts())
}

func addMiddleware(c *xrpc.Client) {
	next := c.Client.Transport
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Add("X-Middleware", "seen")
		return next.RoundTrip(r)
	})}
}

func TestWrapAgainReplacesTheGuard(t *testing.T) {
	for name, between := range map[string]func(*xrpc.Client){"directly": func(*xrpc.Client) {}, "over middleware": addMiddleware} {
		t.Run(name, func(t *testing.T) {
			t.Run("with other options", func(t *testing.T) {
				w := newWorld(t)
				// Were it still in force, this guard would refuse every unsealed write.
				c := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
				between(c)
				w.requireGuarded(w.adopt(c))
			})
			t.Run("with the same ledger", func(t *testing.T) {
				w := newWorld(t)
				c := w.adopt(w.agent.Client())
				for range 3 {
					between(c)
					w.adopt(c)
				}
				w.pds.Inject(createRecord, mockpds.LoseResponse())
				w.requireGuarded(c)
				require.Equal(t, 1, w.count(createRecord))
			})
		})
	}
}

func TestWrapKeepsMiddlewareOnEitherSide(t *testing.T) {
	w := newWorld(t)
	c := w.agent.Client()
	addMiddleware(c)
	addMiddleware(w.adopt(c))
	_, err := guardedxrpc.Send(w.ctx, c, batchctx.Post("Hello."))
	requireOnly(t, err, guardedxrpc.ErrNotGuarded) // Send cannot see under the outer layer.

	w.requireGuarded(c)
	for _, r := range w.pds.Requests() {
		if r.Method == createRecord {
			require.Equal(t, []string{"seen", "seen"}, r.Header.Values("X-Middleware"))
		}
	}
}

func TestWrapNeverChangesASharedHTTPClient(t *testing.T) {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	for name, shared := range map[string]*http.Client{
		"http.DefaultClient": http.DefaultClient,
		"the agent's own":    {Transport: new(http.Transport), Jar: jar, Timeout: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			w, before := newWorld(t), *shared
			c, api, other := w.agent.Client(), w.api(w.agent.Password), w.reader.Client()
			c.Client, api.Client, other.Client = shared, shared, shared
			w.adopt(c)
			guardedxrpc.WrapAPI(api, guardedxrpc.WithLedger(w.ledger))

			require.Equal(t, before, *shared)
			for _, guarded := range []*http.Client{c.Client, api.Client} {
				require.Equal(t, before.Timeout, guarded.Timeout)
				require.Equal(t, before.Jar, guarded.Jar)
			}
			_, err := create(w.ctx, other, w.reader.DID, post("Unsealed."))
			require.NoError(t, err)
			require.Len(t, w.reader.Posts(), 1)
			w.requireGuarded(c)
		})
	}
}

func TestWrapReachesAHardCodedHostThroughHTTPMock(t *testing.T) {
	const host = "pds.agent.test"
	for name, build := range map[string]func(w *world) *xrpc.Client{
		"activated after the client is built": func(w *world) *xrpc.Client {
			c := w.adopt(&xrpc.Client{Host: "https://" + host})
			httpmock.Activate(w)
			httpmock.RegisterNoResponder(w.pds.Responder())
			return c
		},
		"as the client's transport": func(w *world) *xrpc.Client {
			transport := httpmock.NewMockTransport()
			transport.RegisterNoResponder(w.pds.Responder())
			return w.adopt(&xrpc.Client{Host: "https://" + host, Client: &http.Client{Transport: transport}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := build(w)
			c.Auth = w.agent.Client().Auth
			w.pds.Inject(createRecord, mockpds.LoseResponse())
			w.requireGuarded(c)
			for _, r := range w.pds.Requests() {
				require.Equal(t, host, r.Host, r.Method)
			}
		})
	}
}

func TestNewTransportGuardsPlainHTTP(t *testing.T) {
	scenario(t, func(s scene) {
		client := &http.Client{Transport: guardedxrpc.NewTransport(nil, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(s.ledger))}
		s.requireGuarded(func(p *bsky.FeedPost) (out *atproto.RepoCreateRecord_Output, err error) {
			body, err := json.MarshalIndent(atproto.RepoCreateRecord_Input{
				Repo: s.agent.Auth.Handle, Collection: posts, Record: &lexutil.LexiconTypeDecoder{Val: p},
			}, "", "  ")
			require.NoError(s, err)
			req, err := http.NewRequest(http.MethodPost, s.agent.Host+"/xrpc/"+createRecord, bytes.NewReader(body))
			require.NoError(s, err)
			req.Header.Set("Content-Type", "application/json; charset=UTF-8")
			req.Header.Set("Authorization", "Bearer "+s.agent.Auth.AccessJwt)
			resp, err := client.Do(req)
			if err != nil {
				return nil, err
			}
			defer resp.Body.Close()
			require.Equal(s, http.StatusOK, resp.StatusCode)
			require.NoError(s, json.NewDecoder(resp.Body).Decode(&out))
			return out, nil
		})
	})
}

func TestNotGuardedClientSendsNothing(t *testing.T) {
	w := newWorld(t)
	ctx, batchID := w.seal(w.client(), batchctx.Post("Hello."))
	innerReplaced, httpReplaced := w.client(), w.client()
	innerReplaced.Client, httpReplaced.Client.Client = w.agent.Client(), new(http.Client)
	unwrappedAPI, requests := w.api(w.agent.Password), len(w.pds.Requests())

	for name, c := range map[string]lexutil.LexClient{
		"a nil Client":             (*guardedxrpc.Client)(nil),
		"a zero Client":            new(guardedxrpc.Client),
		"a literal":                &guardedxrpc.Client{Client: w.agent.Client()},
		"a replaced inner client":  innerReplaced,
		"a replaced http.Client":   httpReplaced,
		"an unwrapped xrpc.Client": w.agent.Client(),
		"an unwrapped atclient":    unwrappedAPI,
		"a nil xrpc.Client":        (*xrpc.Client)(nil),
		"a nil atclient":           (*atclient.APIClient)(nil),
		"another LexClient":        struct{ lexutil.LexClient }{w.agent.Client()},
		"nil":                      nil,
	} {
		t.Run(name, func(t *testing.T) {
			_, err := guardedxrpc.Seal(w.ctx, c, batchctx.Post("Hello."))
			requireOnly(t, err, guardedxrpc.ErrNotGuarded)
			_, err = guardedxrpc.Send(w.ctx, c, batchctx.Post("Hello."))
			requireOnly(t, err, guardedxrpc.ErrNotGuarded)
			_, err = guardedxrpc.Resume(w.ctx, c, batchID)
			requireOnly(t, err, guardedxrpc.ErrNotGuarded)
			if c, ok := c.(*guardedxrpc.Client); ok {
				_, err = create(ctx, c, w.agent.DID, post("Hello."))
				requireOnly(t, err, guardedxrpc.ErrNotGuarded)
			}
		})
	}

	zero := w.agent.Client()
	zero.Client = &http.Client{Transport: new(guardedxrpc.Transport)}
	_, err := create(ctx, zero, w.agent.DID, post("Hello."))
	requireOnly(t, err, guardedxrpc.ErrNotGuarded)

	require.Len(t, w.pds.Requests(), requests)
	require.Empty(t, w.texts())
	require.Equal(t, each(ledgerfile.Ready), w.states(batchID))
}
