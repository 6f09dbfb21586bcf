package session_test

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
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
		Dir: filepath.Join(t.TempDir(), "sessions"), Client: &http.Client{}, Warn: func(err error) { t.Error(err) },
	}
	return w
}

func (w *world) open() session.Session {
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

// The server allows 30 logins in five minutes.
func TestManyRunsLogInOnce(t *testing.T) {
	w := newWorld(t, mockpds.WithRateLimits())
	for range 32 {
		assert.Equal(t, w.agent.DID, w.open().Data.AccountDID)
	}
	assert.Equal(t, 1, w.calls(createSession))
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
		for range 6 {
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
	_, err := atproto.ServerGetSession(t.Context(), atclient.ResumePasswordSession(s.Data, s.Save))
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

func TestWrongPasswordIsTriedOnceAndLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.open()
	wrong := w.login
	wrong.Password = "not-the-password"
	_, err := session.Open(t.Context(), wrong)
	require.ErrorContains(t, err, "AuthenticationRequired")
	assert.NotContains(t, err.Error(), wrong.Password)
	w.open()
	assert.Equal(t, 2, w.calls(createSession))
}

func TestKeyedByHostAndAccount(t *testing.T) {
	w, elsewhere := newWorld(t), newWorld(t)
	elsewhere.login.Dir = w.login.Dir
	second := w.pds.Account("second.test")
	first := w.login
	for range 2 {
		w.login = first
		assert.Equal(t, w.agent.DID, w.open().Data.AccountDID)
		first.Identifier = strings.ToUpper(first.Identifier)
		w.login.Identifier, w.login.Password = second.Handle, second.Password
		assert.Equal(t, second.DID, w.open().Data.AccountDID)
		assert.Equal(t, elsewhere.pds.URL(), elsewhere.open().PDS)
	}
	assert.Equal(t, 2, w.calls(createSession))
	assert.Equal(t, 1, elsewhere.calls(createSession))
}

func TestFindsThePDSBehindALoginHost(t *testing.T) {
	w := newWorld(t, mockpds.WithEntryway())
	require.NotEqual(t, w.pds.URL(), w.agent.Client().Host)
	for range 2 { // a login, then a kept session
		assert.Equal(t, w.agent.Client().Host, w.open().PDS)
	}
}
