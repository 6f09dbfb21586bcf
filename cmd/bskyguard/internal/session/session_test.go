package session_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	createSession  = "com.atproto.server.createSession"
	refreshSession = "com.atproto.server.refreshSession"
)

type world struct {
	*testing.T
	pds     *mockpds.Server
	agent   *mockpds.Account
	login   session.Login
	elapsed atomic.Int64
}

func newWorld(t *testing.T, opts ...mockpds.Option) *world {
	w := &world{T: t}
	w.pds = mockpds.New(t, append(opts, mockpds.WithClock(func() time.Time { return time.Now().Add(time.Duration(w.elapsed.Load())) }))...)
	w.agent = w.pds.Account("agent.test")
	w.login = session.Login{
		Host: w.pds.URL(), Identifier: w.agent.Handle, Password: w.agent.Password,
		Dir: filepath.Join(t.TempDir(), "sessions"), Client: &http.Client{},
	}
	return w
}

func (w *world) open() *session.Keeper {
	s, err := session.Open(w.Context(), w.login)
	require.NoError(w, err)
	return s
}

func (w *world) calls(method string) (n int) {
	for _, r := range w.pds.Requests() {
		if r.Method == method {
			n++
		}
	}
	return n
}

func (w *world) file() string {
	files, err := filepath.Glob(filepath.Join(w.login.Dir, "*.json"))
	require.NoError(w, err)
	require.Len(w, files, 1)
	return files[0]
}

func TestFileIsPrivateAndHoldsNoPassword(t *testing.T) {
	w := newWorld(t)
	w.open()
	data, err := os.ReadFile(w.file())
	require.NoError(t, err)
	assert.NotContains(t, string(data), w.agent.Password)
	if runtime.GOOS == "windows" {
		return
	}
	for _, path := range []string{w.login.Dir, w.file()} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
	}
}

func TestRunsAtOnceShareALoginAndARefresh(t *testing.T) {
	w := newWorld(t)
	for range 2 {
		var runs sync.WaitGroup
		for range 3 {
			runs.Go(func() {
				_, err := session.Open(t.Context(), w.login)
				assert.NoError(t, err)
			})
		}
		runs.Wait()
		w.pds.ExpireTokens()
	}
	assert.Equal(t, 1, w.calls(createSession))
	assert.Equal(t, 1, w.calls(refreshSession))
}

func TestTokensRotatedDuringARunAreKept(t *testing.T) {
	w := newWorld(t)
	s := w.open()
	w.pds.ExpireTokens()
	_, err := atproto.ServerGetSession(t.Context(), s.Client())
	require.NoError(t, err)

	for range 2 {
		w.elapsed.Add(int64(3 * time.Hour)) // past the grace of a used refresh token
		w.open()
	}
	assert.Equal(t, 1, w.calls(createSession))
	assert.Equal(t, 3, w.calls(refreshSession))
}

func TestLogsInAgainOnce(t *testing.T) {
	for name, change := range map[string]func(*world){
		"refresh token expired": func(w *world) { w.elapsed.Add(int64(100 * 24 * time.Hour)) },
		"token not recognised":  func(w *world) { w.pds.Inject("com.atproto.server.getSession", mockpds.Fail(400, "InvalidToken")) },
		"file damaged":          func(w *world) { require.NoError(w, os.WriteFile(w.file(), []byte(`{"sess`), 0o600)) },
		"another app password":  func(w *world) { w.login.Password = w.agent.PasswordWithoutDMs() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.open()
			change(w)
			w.open()
			w.open()
			assert.Equal(t, 2, w.calls(createSession))
		})
	}
}

func TestAServerInTroubleCostsNoLogin(t *testing.T) {
	w := newWorld(t)
	w.open()
	w.pds.Inject("com.atproto.server.getSession", mockpds.Fail(503, "Unavailable"))
	_, err := session.Open(t.Context(), w.login)
	require.ErrorContains(t, err, "503")
	w.open()
	assert.Equal(t, 1, w.calls(createSession))
}

func TestAWrongPasswordIsTriedOnceAndLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.open()
	wrong := w.login
	for range 2 {
		for _, wrong.Password = range []string{"not-the-password", "nor-is-this"} {
			_, err := session.Open(t.Context(), wrong)
			require.ErrorContains(t, err, "wrong or was revoked")
			assert.NotContains(t, err.Error(), wrong.Password)
		}
	}
	w.open()
	assert.Equal(t, 3, w.calls(createSession))
}

func TestASecondFactorStopsTheLoginsUntilThePasswordChanges(t *testing.T) {
	w := newWorld(t)
	w.pds.Inject(createSession, mockpds.Fail(401, "AuthFactorTokenRequired"))
	var err error
	for range 3 {
		_, err = session.Open(t.Context(), w.login)
		require.ErrorContains(t, err, "use an app password")
	}
	assert.Equal(t, 1, w.calls(createSession))

	w.login.Password = w.agent.PasswordWithoutDMs()
	w.open()

	w.login.Password = w.agent.Password
	_, refusals, _ := strings.Cut(err.Error(), "unless you delete ")
	data, err := os.ReadFile(refusals)
	require.NoError(t, err)
	assert.NotContains(t, string(data), w.agent.Password)
	require.NoError(t, os.Remove(refusals))
	w.open()
}

// inProcess is newWorld with no socket, for a test on a simulated clock.
func inProcess(t *testing.T) *world {
	w := &world{T: t, pds: mockpds.NewServer()}
	w.agent = w.pds.Account("agent.test")
	w.login = session.Login{Host: w.pds.URL(), Identifier: w.agent.Handle, Password: w.agent.Password, Dir: t.TempDir(), Client: &http.Client{Transport: w.pds}}
	return w
}

func (w *world) watch() *session.Keeper {
	k, err := session.Keep(w.Context(), w.login, slog.New(slog.DiscardHandler))
	require.NoError(w, err)
	go k.Watch(w.Context())
	return k
}

// revoke ends the session, and has the next login go wrong.
func (w *world) revoke(login mockpds.Fault) {
	w.pds.ExpireTokens()
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == refreshSession {
			return mockpds.Fail(400, "ExpiredToken")
		}
		return mockpds.Pass()
	})
	w.pds.Inject(createSession, login)
}

func TestARevokedPasswordCostsOneLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := inProcess(t)
		k := w.watch()
		w.revoke(mockpds.Fail(401, "AuthenticationRequired"))
		time.Sleep(time.Hour + time.Second)
		require.ErrorContains(t, k.Health(), "new app password")
		_, err := session.Keep(t.Context(), w.login, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, "new app password", "after a restart")
		assert.Equal(t, 2, w.calls(createSession))
	})
}

func TestAServerInTroubleAtTheStartIsTriedFourTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, down := inProcess(t), mockpds.Fail(503, "Unavailable")
		w.pds.Inject(createSession, down, down, down, down, down)
		_, err := session.Keep(t.Context(), w.login, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, "503")
		require.Equal(t, 4, w.calls(createSession))
		require.NoError(t, w.watch().Health())
	})
}

func TestALimitOnLoginsIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := inProcess(t)
		k := w.watch()
		w.revoke(mockpds.RateLimited(9 * time.Hour))
		time.Sleep(9*time.Hour + time.Second)
		require.Error(t, k.Health())
		another := w.login
		another.Password = w.agent.PasswordWithoutDMs()
		_, err := session.Open(t.Context(), another)
		require.ErrorContains(t, err, "try again at")
		assert.Equal(t, 2, w.calls(createSession))

		time.Sleep(3 * time.Minute)
		require.NoError(t, k.Health())
		assert.Equal(t, 3, w.calls(createSession))
	})
}

// A network is two PDSes that both know the account, and a directory that says
// which of them it lives on.
type network struct {
	*world
	next   *mockpds.Server
	listed atomic.Value // the PDS's URL, or "" while the directory is down
}

const nextPDS = "https://next.test"

func newNetwork(t *testing.T) *network {
	n := &network{world: inProcess(t), next: mockpds.NewServer()}
	n.next.Account(n.agent.Handle).Password = n.agent.Password
	n.listed.Store(n.pds.URL())
	n.login.Client.Transport = n
	n.login.Directory = &identity.BaseDirectory{PLCURL: "https://plc.test", HTTPClient: *n.login.Client}
	return n
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	switch r.URL.Host {
	case "next.test":
		return n.next.RoundTrip(r)
	case "plc.test":
		if n.listed.Load() == "" {
			return nil, io.ErrUnexpectedEOF
		}
		w := httptest.NewRecorder()
		fmt.Fprintf(w, `{"id":%q,"service":[{"id":"#atproto_pds","type":"AtprotoPersonalDataServer","serviceEndpoint":%q}]}`, n.agent.DID, n.listed.Load())
		return w.Result(), nil
	}
	return n.pds.RoundTrip(r)
}

func (n *network) post(c *atclient.APIClient) error {
	record := map[string]string{"text": "Hello.", "createdAt": syntax.DatetimeNow().String()}
	return c.Post(n.Context(), "com.atproto.repo.createRecord", map[string]any{"repo": n.agent.DID, "collection": "app.bsky.feed.post", "record": record}, nil)
}

func TestARunFollowsAMove(t *testing.T) {
	for name, before := range map[string]func(*network){
		"before the first login": func(*network) {},
		"between runs":           func(n *network) { n.open() },
		"from a server that has gone": func(n *network) {
			n.open()
			n.pds.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t)
			before(n)
			for _, listed := range []string{nextPDS, "", "http://without-tls.test"} {
				n.listed.Store(listed)
				assert.Equal(t, nextPDS, n.open().PDS())
			}
			require.NoError(t, n.post(n.open().Client()))
			assert.Len(t, n.next.Account(n.agent.Handle).Posts(), 1)
			n.pds = n.next
			assert.Equal(t, 1, n.calls(createSession))
		})
	}
}

func TestAServerFollowsAMoveWithinAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		k := n.watch()
		client := k.Client()
		n.listed.Store(nextPDS)
		time.Sleep(61 * time.Second)
		require.NoError(t, n.post(client))
		require.NoError(t, k.Health())
		assert.Empty(t, n.agent.Posts())
		assert.Len(t, n.next.Account(n.agent.Handle).Posts(), 1)
	})
}

func TestNothingGoesToTheOldServerIfTheNewOneWantsAnotherPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.next.Account(n.agent.Handle).Password = "made-on-the-new-server"
		k := n.watch()
		client := k.Client()
		n.listed.Store(nextPDS)
		time.Sleep(61 * time.Second)
		require.ErrorContains(t, n.post(client), "new app password")
		require.Error(t, k.Health())
		assert.Empty(t, n.agent.Posts())

		_, err := session.Open(t.Context(), n.login)
		require.ErrorContains(t, err, "the account has moved; logging in to "+nextPDS)
		n.login.Password = "made-on-the-new-server"
		assert.Equal(t, nextPDS, n.open().PDS())
	})
}

func TestOnlyAPublicHostUsesThePublicDirectory(t *testing.T) {
	assert.Equal(t, identity.DefaultPLCURL, session.DefaultPLC("https://bsky.social"))
	for _, host := range []string{"http://127.0.0.1:2583", "https://127.0.0.1:2583", "https://[::1]", "https://localhost", "https://pds.test", "https://pds.internal", "http://pds.example.com"} {
		assert.Empty(t, session.DefaultPLC(host), host)
	}
}

func TestKeyedByHostAndAccount(t *testing.T) {
	w, elsewhere := newWorld(t), newWorld(t)
	elsewhere.login.Dir = w.login.Dir
	second := w.pds.Account("second.test")
	first := w.login
	for range 2 {
		w.login = first
		assert.Equal(t, w.agent.DID, *w.open().Client().AccountDID)
		first.Identifier = strings.ToUpper(first.Identifier)
		w.login.Identifier, w.login.Password = second.Handle, second.Password
		assert.Equal(t, second.DID, *w.open().Client().AccountDID)
		assert.Equal(t, elsewhere.pds.URL(), elsewhere.open().PDS())
	}
	assert.Equal(t, 2, w.calls(createSession))
	assert.Equal(t, 1, elsewhere.calls(createSession))
}

func TestFindsThePDSBehindALoginHost(t *testing.T) {
	w := newWorld(t, mockpds.WithEntryway())
	require.NotEqual(t, w.pds.URL(), w.agent.Client().Host)
	for range 2 { // a login, then a kept session
		assert.Equal(t, w.agent.Client().Host, w.open().PDS())
	}
}
