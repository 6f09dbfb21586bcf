package page_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
)

func TestOnlyTheOwnersPasswordOpensThePage(t *testing.T) {
	s := prepareShop(t)
	s.machine.env["AGENT_PASSWORD"] = agentPassword
	s.start("--addr", ":0")
	s.ledger.SetClock(func() time.Time { return time.Now().Add(-time.Hour) })
	batch := s.draft(batchctx.Post("Private for now."))
	session, err := atproto.ServerCreateSession(t.Context(), &xrpc.Client{Host: s.URL, Client: newClient()}, &atproto.ServerCreateSession_Input{Identifier: "shop.test", Password: agentPassword})
	require.NoError(t, err)

	metrics := newVisitor(t, s.Owner).get("/metrics", "Authorization", "Bearer "+ownerPassword).html
	assert.Regexp(t, `bskyguard_oldest_waiting_seconds 36\d\d`, metrics)
	assert.Contains(t, metrics, `bskyguard_request_duration_seconds_count{kind="session"} 1`)

	stranger := newVisitor(t, s.Owner)
	for _, path := range []string{"/", "/outbox", "/undo/list?last=1h0m0s", "/batch/" + batch, "/history", "/report", "/people", "/undo", "/frame"} {
		assert.Contains(t, stranger.get(path, "Authorization", "Bearer "+session.AccessJwt).address, "/signin")
	}
	form := s.get("/")
	form.visitor = stranger
	assert.Equal(t, http.StatusUnauthorized, form.press("Approve").status)
	assert.Equal(t, http.StatusUnauthorized, stranger.get("/metrics").status)
	assert.JSONEq(t, `{"ledger":"ok","login":"ok"}`, stranger.get("/healthz").html)
	for _, secret := range []string{agentPassword, session.AccessJwt} {
		assert.Equal(t, http.StatusUnauthorized, stranger.get("/").press("Sign in", "password", secret).status)
		assert.Equal(t, http.StatusUnauthorized, stranger.get("/metrics", "Authorization", "Bearer "+secret).status)
	}
	assert.Empty(t, s.posted())
}

func TestAVisitLastsUntilSignOutOrANewPassword(t *testing.T) {
	s := newShop(t)
	s.browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	signIn := func(back string) (cookie, location string) {
		answer := s.request("POST", "/signin", url.Values{"password": {ownerPassword}, "back": {back}}, "Sec-Fetch-Site", "same-origin", "Origin", "https://guard.test")
		assert.Regexp(t, `Max-Age=2592000; HttpOnly; Secure; SameSite=Lax`, answer.header.Get("Set-Cookie"))
		cookie, _, _ = strings.Cut(answer.header.Get("Set-Cookie"), ";")
		return cookie, answer.header.Get("Location")
	}
	opens := func(cookie string) bool { return newVisitor(t, s.Owner).get("/", "Cookie", cookie).address == "/" }
	phone, location := signIn("/history?state=sent")
	assert.Equal(t, "/history?state=sent", location)
	laptop, location := signIn("//elsewhere.test/")
	assert.Equal(t, "/", location)

	s.stop()
	s.start()
	newVisitor(t, s.Owner).request("POST", "/signout", nil, "Cookie", laptop)
	assert.True(t, opens(phone))
	assert.False(t, opens(laptop))

	s.stop()
	s.machine.env["OWNER_PASSWORD"] = "another"
	s.server = s.machine.startServer("--owner-addr", ":0")
	assert.False(t, opens(phone))
}

func TestAfterAVisitAnEditIsKeptAndAPauseIsSaidNotToBeDone(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Post("At nine."))
	inbox := s.get("/")
	editor := inbox.follow("Edit")

	inbox.press("Sign out")
	asked := editor.press("Save and send", "text", "At ten.", "reason", "we open later")
	assert.Contains(t, asked.text, "What you typed is kept")
	wrong := asked.press("Sign in", "password", "wrong")
	editor = wrong.press("Sign in", "password", ownerPassword)
	assert.Empty(t, s.posted())
	assert.Contains(t, editor.html, `value="we open later"`)
	editor.press("Save and send")
	s.awaitPosted("At ten.")

	inbox.press("Sign out")
	asked = inbox.press("Pause")
	assert.Contains(t, asked.text, "Nothing is paused. Your visit had ended.")
}

func TestTheCookieIsSecureBehindTLS(t *testing.T) {
	s := prepareShop(t)
	proxy := httptest.NewUnstartedServer(nil)
	defer proxy.Close()
	public := "https://" + proxy.Listener.Addr().String()
	s.start("--owner-url", public)
	inner, err := url.Parse(s.Owner)
	require.NoError(t, err)
	proxy.Config.Handler = httputil.NewSingleHostReverseProxy(inner)
	proxy.StartTLS()

	s.draft(batchctx.Post("Hello."))
	phone := newVisitor(t, public)
	phone.browser.Transport = proxy.Client().Transport
	phone.signIn().get("/").press("Approve")
	s.awaitPosted("Hello.")
	phone.browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	cookie, err := http.ParseSetCookie(phone.request("POST", "/signin", url.Values{"password": {ownerPassword}}).header.Get("Set-Cookie"))
	require.NoError(t, err)
	assert.True(t, cookie.Secure)
}

func TestNeitherAGetNorAnotherSiteChangesAnything(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Post("Hello."))
	before, err := s.ledger.Version(t.Context())
	require.NoError(t, err)
	for _, path := range []string{"/approve", "/reject", "/stop", "/resolve", "/pause", "/people/add", "/signout"} {
		assert.Equal(t, http.StatusNotFound, s.get(path).status, path)
		assert.Equal(t, http.StatusForbidden, s.request("POST", path, nil, "Sec-Fetch-Site", "same-site").status, path)
		assert.Equal(t, http.StatusForbidden, s.request("POST", path, nil, "Origin", "https://elsewhere.test").status, path)
	}
	after, err := s.ledger.Version(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, after)
	assert.Contains(t, s.get("/").header.Get("Content-Security-Policy"), "default-src 'none'")
}

func TestALedgerThatCannotBeWrittenIsUnhealthyAndTheOwnerIsTold(t *testing.T) {
	s := newShop(t)
	inbox := s.get("/")
	require.NoError(t, os.Rename(s.path, s.path+".moved"))
	assert.Equal(t, http.StatusServiceUnavailable, newVisitor(t, s.Owner).await("/healthz", `"ledger":"failing"`).status)
	assert.Equal(t, http.StatusInternalServerError, s.get("/metrics").status)
	assert.Contains(t, s.get("/").text, "The ledger cannot be written, so nothing can be sent.")
	assert.Contains(t, inbox.press("Pause").text, "The pause holds")
}

func TestServeNamesABadSettingAndNoToken(t *testing.T) {
	s := prepareShop(t)
	s.machine.env["OWNER_PASSWORD"] = ""
	for flag, message := range map[string]string{
		"--owner-addr=:0":                   "set $BSKYGUARD_OWNER_PASSWORD",
		"--owner-url=https://guard.test/x":  "with no path",
		"--notify=https://hooks.test/TOKEN": "generic+https://",
		"--notify=telegram://TOKEN":         "URL 1 (telegram://) is not in the form",
	} {
		printed := s.machine.run(2, "", "serve", flag)
		assert.Contains(t, printed, message)
		assert.NotContains(t, printed, "TOKEN")
	}
}

func TestAnAnswerThatComesAfterTheVisitIsKeptThroughSigningIn(t *testing.T) {
	s := newShop(t)
	question := s.reader.Post("@shop.test my pot came broken")
	s.askOwner(question.URI, "a refund")
	editor := s.get("/").follow("Answer")
	editor.press("Sign out")
	editor.press("Send", "text", "A new one is on its way.").press("Sign in", "password", ownerPassword).press("Send")
	s.awaitPosted("A new one is on its way.")
	assert.Contains(t, string(s.account.Posts()[0].Value), question.URI)
}
