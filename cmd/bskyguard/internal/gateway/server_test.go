package gateway_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/mockpds"
)

// pipes is a listener with no sockets, so that a test can control the clock.
type pipes struct {
	conns chan net.Conn
	close func()
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { p.close(); return nil }
func (pipes) Addr() net.Addr { return new(net.TCPAddr) }

func TestSilentConnectionsAreLimitedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conns := make(chan net.Conn, 1000)
		dial := func() net.Conn { client, server := net.Pipe(); conns <- server; return client }
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() {
			stopped <- gateway.Serve(ctx, pipes{conns, sync.OnceFunc(func() { close(conns) })}, http.NotFoundHandler(), slog.New(slog.DiscardHandler))
		}()
		wait := func() time.Duration {
			start, conn := time.Now(), dial()
			defer conn.Close()
			_, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: gateway\r\n\r\n")
			require.NoError(t, err)
			_, err = bufio.NewReader(conn).ReadString('\n')
			require.NoError(t, err)
			return time.Since(start)
		}

		for range 511 {
			dial()
		}
		assert.Zero(t, wait())
		dial()
		assert.Equal(t, 10*time.Second, wait())
		stop()
		require.NoError(t, <-stopped)
	})
}

// This gateway is in the test's own process, under a clock that the test controls.
func TestGuessesAreSlowedAndTokensExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pds := mockpds.NewServer()
		account := pds.Account("shop.test")
		login, err := session.Open(t.Context(), session.Login{
			Host: pds.URL(), Identifier: account.Handle, Password: account.Password, Dir: t.TempDir(), Client: &http.Client{Transport: pds},
		})
		require.NoError(t, err)
		g, err := gateway.New(gateway.Config{
			Login: login, Agent: password.ForAgent(account.DID, "right"), Dir: t.TempDir(),
			Log: slog.New(slog.DiscardHandler), Observe: func(gateway.Kind, int, time.Duration) {},
		})
		require.NoError(t, err)
		ask := func(verb, method, token, body string) (got answer) {
			w, r := httptest.NewRecorder(), httptest.NewRequest(verb, "/xrpc/"+method, strings.NewReader(body))
			r.Header.Set("Authorization", "Bearer "+token)
			g.ServeHTTP(w, r)
			require.NoError(t, json.Unmarshal(w.Body.Bytes(), &got))
			got.status = w.Code
			return got
		}
		logIn := func(password string) answer {
			return ask(http.MethodPost, createSession, "", `{"identifier":"shop.test","password":"`+password+`"}`)
		}

		for range 20 {
			is(t, "401 AuthenticationRequired", logIn("a guess"))
		}
		start, tokens := time.Now(), logIn("right")
		is(t, "200", tokens)
		assert.Equal(t, time.Second, time.Since(start), "the guesses slow every check, and lock nobody out")

		is(t, "200", ask(http.MethodGet, getSession, tokens.AccessJWT, ""))
		is(t, "400 InvalidToken", ask(http.MethodPost, refreshSession, tokens.AccessJWT, ""))
		time.Sleep(2 * time.Hour)
		is(t, "400 ExpiredToken", ask(http.MethodGet, getSession, tokens.AccessJWT, ""))
		is(t, "200", ask(http.MethodPost, refreshSession, tokens.RefreshJWT, ""))
	})
}
