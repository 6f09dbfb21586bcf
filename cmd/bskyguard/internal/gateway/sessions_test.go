package gateway_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestLoggingIn(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	for _, name := range []string{"shop.test", "@Shop.Test", a.did} {
		got := a.logIn(name, testbed.AgentPassword)
		is(t, "200", got)
		assert.NotContains(t, got.body, "didDoc")
	}
	is(t, "401 AuthenticationRequired", a.logIn("shop.test", s.Password))
	is(t, "401 AuthenticationRequired", a.logIn("reader.test", testbed.AgentPassword))
	is(t, "400 InvalidRequest", a.logIn("shop.test", ""))
	is(t, "400 InvalidRequest", a.post(createSession, "{"))
	is(t, "413 PayloadTooLarge", a.logIn("shop.test", strings.Repeat("x", 20_000)))
	assert.JSONEq(t, fmt.Sprintf(`{"did":%q,"handle":"shop.test","active":true,"emailConfirmed":false}`, a.did), a.get(getSession).body)
	assert.Len(t, s.requests(createSession), 1, "the agent's logins cost none of the account's")

	var claims jwt.RegisteredClaims
	_, _, err := jwt.NewParser().ParseUnverified(a.token, &claims)
	require.NoError(t, err)
	assert.Equal(t, a.did, claims.Subject)
	assert.Equal(t, 2*time.Hour, claims.ExpiresAt.Sub(claims.IssuedAt.Time))
}

func TestEachTokenOpensOneThing(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	unsigned, err := jwt.NewWithClaims(jwt.SigningMethodNone, jwt.MapClaims{"scope": "com.atproto.access", "exp": time.Now().Add(time.Hour).Unix()}).
		SignedString(jwt.UnsafeAllowNoneSignatureType)
	require.NoError(t, err)
	for _, token := range []string{a.refresh, testbed.AgentPassword, s.account.Client().Auth.AccessJwt, unsigned} {
		is(t, "400 InvalidToken", a.with(token).say("Some oolong."))
		is(t, "400 InvalidToken", a.with(token).get(unreadCount))
	}
	is(t, "401 AuthMissing", a.with("").say("Some oolong."))
	is(t, "401 AuthMissing", a.with("").get(unreadCount))
	is(t, "400 InvalidToken", a.post(refreshSession, ""))
	for _, token := range []string{"", a.token, s.Password} {
		is(t, "401 AuthenticationRequired", a.with(token).post("/mcp", "{}"))
	}

	direct := *a
	direct.Gateway = &testbed.Gateway{URL: s.pds.URL()}
	is(t, "400 InvalidToken", direct.say("Some oolong."))
	is(t, "401 AuthenticationRequired", direct.logIn("shop.test", testbed.AgentPassword))
	assert.Empty(t, s.texts())
}

func TestSessionsOutlastARestartUntilTheyAreEnded(t *testing.T) {
	s := newShop(t)
	first := s.serve()
	ended := first.logIn("shop.test", testbed.AgentPassword)
	refreshed := first.with(ended.RefreshJWT).post(refreshSession, "")
	is(t, "200", first.with(refreshed.AccessJWT).get(getSession))
	is(t, "200", first.with(refreshed.RefreshJWT).post("com.atproto.server.deleteSession", ""))
	first.Kill()

	second := s.serve()
	is(t, "200", second.with(first.token).get(unreadCount))
	is(t, "200", second.with(first.refresh).post(refreshSession, ""))
	for _, tokens := range []answer{ended, refreshed} {
		is(t, "400 ExpiredToken", second.with(tokens.AccessJWT).get(unreadCount))
		is(t, "400 ExpiredToken", second.with(tokens.RefreshJWT).post(refreshSession, ""))
	}
	assert.Len(t, s.requests(createSession), 1, "a restart resumes the account's session")
	assert.Empty(t, s.requests("com.atproto.server.deleteSession"))

	s.Env = []string{"BSKYGUARD_AGENT_PASSWORD=another-password"}
	third, err := s.Serve(inTime(t))
	require.NoError(t, err)
	defer third.Kill()
	first.Gateway = third
	is(t, "400 InvalidToken", first.get(unreadCount))
}

func TestOneRefreshServesEveryRequestThatWaits(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	s.pds.ExpireTokens()
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() { is(t, "200", a.get(unreadCount)) })
		calls.Go(func() { is(t, "200", a.say(fmt.Sprint("Some oolong, lot ", i))) })
	}
	calls.Wait()
	assert.Len(t, s.requests(refreshSession), 1)
	assert.Len(t, s.requests(createSession), 1)
	assert.Len(t, s.texts(), 8)

	s.pds.ExpireTokens()
	is(t, "200", a.post(uploadBlob, "bytes", "Content-Type", "text/plain"))
	assert.Len(t, s.requests(uploadBlob), 1, "an upload cannot be repeated, so its token is tried first")
}

func TestAnEndedLoginIsMadeAgainAndAFailedOneWaits(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	endSession := func() {
		s.pds.ExpireTokens()
		s.pds.Inject(refreshSession, mockpds.Fail(http.StatusBadRequest, "ExpiredToken"))
	}
	endSession()
	is(t, "200", a.say("Some oolong."))
	assert.Len(t, s.requests(createSession), 2)

	endSession()
	s.pds.Inject(createSession, mockpds.Fail(http.StatusUnauthorized, "AuthenticationRequired"))
	for range 5 {
		got := a.get(unreadCount)
		is(t, "503 GuardUnavailable", got)
		assert.NotEmpty(t, got.header.Get("Retry-After"))
	}
	is(t, "503 GuardUnavailable", a.say("More oolong."))
	assert.Len(t, s.requests(createSession), 3)
	assert.Len(t, s.texts(), 1)

	a.Kill()
	for _, args := range [][]string{{"serve", "--addr=:0"}, {"resume", "--all"}} {
		endSession()
		out, err := s.Command(inTime(t), args...).CombinedOutput()
		require.ErrorContains(t, err, "exit status 1")
		assert.Contains(t, string(out), "make a new app password")
	}
	assert.Len(t, s.requests(createSession), 3, "neither a restart nor another command tries it again")
}

func TestALimitOnLoginsHoldsAcrossRestarts(t *testing.T) {
	s := newShop(t)
	s.pds.Inject(createSession, mockpds.RateLimited(time.Hour))
	for range 2 {
		_, err := s.Serve(inTime(t))
		require.ErrorContains(t, err, "exit status 5")
		require.ErrorContains(t, err, "try again at")
	}
	assert.Len(t, s.requests(createSession), 1)
}

func TestTheAccountMovesToAnotherPDS(t *testing.T) {
	t.Parallel()
	hosts, plc := testbed.NeedReference(t), os.Getenv("REFERENCE_PLC")
	script, err := os.ReadFile("testdata/move.mjs")
	require.NoError(t, err)
	handle := "mover-" + strings.ToLower(rand.Text()[:8])
	step := func(name string) {
		out, err := node(t, string(script), name, hosts.Home, hosts.Away, plc, handle).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	step("create")
	s := &shop{t: t, Setup: testbed.Setup{
		Program: "bskyguard", Host: hosts.Home, Identifier: handle + ".home", Password: handle + "-password",
		Ledger: ledgertest.File(t), Sessions: t.TempDir(), Env: []string{"BSKYGUARD_PLC=" + plc},
	}}
	running := s.serve()
	is(t, "200", running.say("The first server has oolong."))

	step("move")
	s.Sessions = t.TempDir()
	is(t, "200", s.serve().say("A gateway that starts after the move sells oolong."))
	step("deactivate")
	is(t, "200", running.say("One that ran throughout has oolong too."))

	assert.Len(t, stored(t, &testbed.Account{Host: hosts.Away, Auth: xrpc.AuthInfo{Did: running.did}}, posts), 2)
}

func TestAWebPageCannotCallTheTools(t *testing.T) {
	a := newShop(t).serve().with(testbed.AgentPassword)
	call := func(headers ...string) answer {
		return a.post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, append(headers, "Accept", "application/json, text/event-stream")...)
	}
	is(t, "200", call())
	is(t, "200", call("Origin", a.URL))
	is(t, "200", call("Origin", "https://guard.test", "Host", "guard.test"))
	for _, origin := range []string{"https://site.test", "null", "http://127.0.0.1:1", "%"} {
		is(t, "403 Forbidden", call("Origin", origin))
	}
	is(t, "403 Forbidden", call("Origin", "http://site.test:2590", "Host", "site.test:2590"))
}
