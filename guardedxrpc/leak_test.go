package guardedxrpc_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/bluesky-social/indigo/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A course is one way that a call can go.
type course struct {
	name   string
	faults map[string][]mockpds.Fault
	text   string // "" means one that passes
	want   string // in the error; "" means none
}

func courses() []course {
	writes := func(faults ...mockpds.Fault) map[string][]mockpds.Fault {
		return map[string][]mockpds.Fault{createRecord: faults}
	}
	outage := mockpds.Fail(http.StatusServiceUnavailable, "NotEnoughResources")
	return []course{
		{name: "sent"},
		{name: "refused", text: prose(301), want: "refused"},
		{name: "response lost", faults: writes(mockpds.LoseResponse())},
		{name: "502 after the commit", faults: writes(mockpds.FailAfterCommit(http.StatusBadGateway))},
		{name: "retried", faults: writes(outage, mockpds.Drop(), mockpds.RateLimited(0))},
		{name: "retries spent", faults: writes(times(4, outage)...), want: "outcome unknown"},
		{name: "declined", faults: writes(mockpds.Fail(http.StatusBadRequest, "InvalidRequest")), want: "InvalidRequest"},
		{name: "rate limited", faults: writes(mockpds.RateLimited(time.Hour)), want: "RateLimitExceeded"},
		{name: "redirected", faults: writes(mockpds.Fail(http.StatusTemporaryRedirect, "Moved")), want: "not redirected"},
		{name: "lookup retried", faults: map[string][]mockpds.Fault{createRecord: {mockpds.LoseResponse()}, getRecord: times(2, outage)}},
		{name: "lookup fails", faults: map[string][]mockpds.Fault{createRecord: {outage}, getRecord: times(4, outage)}, want: "outcome unknown"},
	}
}

// run makes the call, as an agent under AutoSeal does. Its text holds n.
func (c course) run(w *world, client *xrpc.Client, n int) {
	w.Helper()
	for method, faults := range c.faults {
		w.pds.Inject(method, faults...)
	}
	text := cmp.Or(c.text, fmt.Sprintf("%s %d", c.name, n))
	_, err := create(w.ctx, client, w.agent.DID, post(text))
	if c.want == "" {
		require.NoError(w, err, c.name)
	} else {
		require.ErrorContains(w, err, c.want, c.name)
	}
	require.Equal(w, c.want == "", slices.Contains(w.texts(), text), c.name)
}

// descriptors returns how many are open, or 0 on a system that does not list them.
func descriptors() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}

func TestLeakNothingWhenTheClientIsRebuiltForEveryCall(t *testing.T) {
	// A finalizer would close a forgotten file, and hide it.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))

	for name, build := range map[string]func() *http.Client{
		"nil":              func() *http.Client { return nil },
		"plain":            func() *http.Client { return &http.Client{Timeout: time.Minute} },
		"RobustHTTPClient": util.RobustHTTPClient,
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("BSKYGUARD_LEDGER", filepath.Join(t.TempDir(), "ledger.jsonl"))
			w := newWorld(t)
			server := httptest.NewServer(w.pds)
			defer server.Close()
			auth := w.agent.Client().Auth
			rebuild := func() *xrpc.Client {
				c := &xrpc.Client{Host: server.URL, Auth: auth, Client: build()}
				return guardedxrpc.Wrap(c, guardedxrpc.AutoSeal(), guardedxrpc.WithRetries(3, 0))
			}
			// The default ledger stays open, once for all clients.
			_, err := guardedxrpc.Settle(w.ctx, rebuild())
			require.NoError(t, err)
			new(http.Client).CloseIdleConnections()
			running, open := goleak.IgnoreCurrent(), descriptors()

			for n := range 3 {
				for _, c := range courses() {
					c.run(w, rebuild(), n)
				}
				question := w.reader.Post("Why?")
				_, err := guardedxrpc.Send(w.ctx, rebuild(), batchctx.Reply(question.URI, prose(20+n)))
				require.NoError(t, err)
				_, err = guardedxrpc.Settle(w.ctx, rebuild())
				require.NoError(t, err)

				ctx, cancel := context.WithCancel(w.ctx)
				w.pds.InjectFunc(func(mockpds.Request) mockpds.Fault { cancel(); return mockpds.Drop() })
				_, err = create(ctx, rebuild(), w.agent.DID, post(prose(30+n)))
				require.Error(t, err)
				w.pds.InjectFunc(nil)
				cancel()
			}

			// Each RobustHTTPClient has a pool of its own, guarded or not, which
			// lasts until the server hangs up. The others share net/http's.
			if name == "RobustHTTPClient" {
				server.CloseClientConnections()
			}
			for range 20 { // Find waits a while, for connections that are closing.
				if new(http.Client).CloseIdleConnections(); goleak.Find(running) == nil && descriptors() <= open {
					break
				}
			}
			goleak.VerifyNone(t, running)
			require.LessOrEqual(t, descriptors(), open)
		})
	}
}

// A watchedBody takes one from open when it is first closed.
type watchedBody struct {
	io.ReadCloser
	open *atomic.Int64
	once sync.Once
}

func watched(body io.ReadCloser, open *atomic.Int64) io.ReadCloser {
	open.Add(1)
	return &watchedBody{ReadCloser: body, open: open}
}

func (b *watchedBody) Close() error {
	b.once.Do(func() { b.open.Add(-1) })
	return b.ReadCloser.Close()
}

func TestLeakNoBodyOnAnyCourse(t *testing.T) {
	for _, c := range courses() {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			var requests, responses atomic.Int64
			guard := guardedxrpc.NewTransport(transportFunc(func(r *http.Request) (*http.Response, error) {
				resp, err := w.pds.RoundTrip(r)
				if err == nil {
					resp.Body = watched(resp.Body, &responses)
				}
				return resp, err
			}), guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(w.ledger), guardedxrpc.WithRetries(3, 0))
			client := w.agent.Client()
			client.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
				r = r.Clone(r.Context())
				r.Body = watched(r.Body, &requests)
				return guard.RoundTrip(r)
			})}

			c.run(w, client, 0)
			require.Zero(t, requests.Load(), "request bodies left open")
			require.Zero(t, responses.Load(), "response bodies left open")
		})
	}
}

func TestLeakNoBodyOfARequestThatIsStopped(t *testing.T) {
	w := newWorld(t)
	guard := func(opts ...guardedxrpc.Option) *guardedxrpc.Transport {
		return guardedxrpc.NewTransport(w.pds, append([]guardedxrpc.Option{guardedxrpc.WithLedger(w.ledger)}, opts...)...)
	}
	auto, closed := guard(guardedxrpc.AutoSeal()), ledgerfile.Memory()
	require.NoError(t, closed.Close())
	sound := func() io.Reader {
		return strings.NewReader(`{"repo": "agent.test", "collection": "app.bsky.feed.post", "record": {"text": "Hello.", "createdAt": "2026-01-02T03:04:05Z"}}`)
	}

	for name, tc := range map[string]struct {
		guard  *guardedxrpc.Transport
		method string
		body   io.Reader
		want   error
	}{
		"zero transport":    {new(guardedxrpc.Transport), createRecord, sound(), guardedxrpc.ErrNotGuarded},
		"invalid option":    {guard(guardedxrpc.WithExpiry(0)), createRecord, sound(), guardedxrpc.ErrRefused},
		"unsealed":          {guard(), createRecord, sound(), guardedxrpc.ErrRefused},
		"unknown procedure": {auto, "com.atproto.repo.importRepo", sound(), guardedxrpc.ErrRefused},
		"malformed":         {auto, createRecord, strings.NewReader("{"), guardedxrpc.ErrRefused},
		"too large":         {auto, createRecord, strings.NewReader(strings.Repeat(" ", 2<<20)), guardedxrpc.ErrRefused},
		"unreadable":        {auto, createRecord, iotest.ErrReader(io.ErrUnexpectedEOF), guardedxrpc.ErrRefused},
		"closed ledger":     {guard(guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(closed)), createRecord, sound(), guardedxrpc.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			var open atomic.Int64
			req, err := http.NewRequestWithContext(w.ctx, http.MethodPost, w.pds.URL()+"/xrpc/"+tc.method, watched(io.NopCloser(tc.body), &open))
			require.NoError(t, err)
			req.Header.Set("Content-Type", "application/json")
			req.Header.Set("Authorization", "Bearer "+w.agent.Client().Auth.AccessJwt)

			_, err = tc.guard.RoundTrip(req) //nolint:bodyclose // There is no response.
			requireOnly(t, err, tc.want)
			require.Zero(t, open.Load())
			require.Empty(t, w.texts())
		})
	}
}
