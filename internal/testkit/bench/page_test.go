package bench_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// BenchmarkOwnerPage compares fetching each screen of the owner's page with
// a large ledger and a small one. Five drafts wait in each.
func BenchmarkOwnerPage(b *testing.B) {
	const password = "the-owner-s-own-password"
	program, err := testbed.Build(b.Context(), b.TempDir())
	require.NoError(b, err)
	s := newStage()
	pds := httptest.NewServer(s.pds)
	defer pds.Close()
	serve := func(name string, rows int) func(path string) side {
		path, a := history(b, rows), author{}
		agent := guardedxrpc.Wrap(s.client(), guardedxrpc.WithLedger(open(b, path)), guardedxrpc.RequireApproval())
		_, err := guardedxrpc.Send(b.Context(), agent, a.replies(s.posts(5))...)
		require.ErrorIs(b, err, guardedxrpc.ErrAwaitingApproval)
		g, err := testbed.Setup{
			Program: program, Host: pds.URL, Identifier: s.agent().Handle, Password: s.agent().Password,
			Ledger: path, Sessions: b.TempDir(), Env: []string{"BSKYGUARD_OWNER_PASSWORD=" + password},
		}.Serve(b.Context(), "--owner-addr", ":0")
		require.NoError(b, err)
		b.Cleanup(g.Kill)

		jar, err := cookiejar.New(nil)
		require.NoError(b, err)
		browser := &http.Client{Jar: jar}
		answer, err := browser.PostForm(g.Owner+"/signin", url.Values{"password": {password}})
		require.NoError(b, err)
		answer.Body.Close()
		return func(path string) side {
			return side{name, ready(func() {
				answer, err := browser.Get(g.Owner + path)
				require.NoError(b, err)
				defer answer.Body.Close()
				_, err = io.Copy(io.Discard, answer.Body)
				require.NoError(b, err)
				require.Equal(b, http.StatusOK, answer.StatusCode)
				require.Equal(b, path, answer.Request.URL.RequestURI())
			})}
		}
	}
	long, short := serve("large", *large), serve("small", small)
	for _, screen := range [][2]string{
		{"inbox", "/"}, {"history", "/history"}, {"sent", "/history?state=sent"}, {"failed", "/history?state=failed"}, {"report", "/report"}, {"metrics", "/metrics"},
	} {
		b.Run(screen[0], func(b *testing.B) { compare(b, long(screen[1]), short(screen[1])) })
	}
}
