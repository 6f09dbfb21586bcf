package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestTheAccountIsNotHandedOut(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, `services = ["did:web:listed.test#feeds"]`))
	before := len(s.pds.Requests())
	for _, nsid := range []string{
		"com.atproto.server.createAppPassword", "com.atproto.server.listAppPasswords", "com.atproto.server.revokeAppPassword",
		"com.atproto.server.createAccount", "com.atproto.server.deleteAccount", "com.atproto.server.deactivateAccount",
		"com.atproto.server.updateEmail", "com.atproto.server.requestPasswordReset", "com.atproto.server.getAccountInviteCodes",
		"com.atproto.server.getServiceAuth", "com.atproto.identity.updateHandle", "com.atproto.identity.signPlcOperation",
		"com.atproto.identity.getRecommendedDidCredentials", "com.atproto.repo.importRepo", "com.atproto.admin.getAccountInfo",
		"com.atproto.moderation.createReport", "com.atproto.server.notYetInvented",
	} {
		for _, path := range []string{
			"/xrpc/" + nsid, "/XRPC/" + strings.ToUpper(nsid), "/xrpc/" + nsid + "/", "/xrpc/%63" + nsid[1:], "/xrpc//" + nsid,
			"/xrpc/app.bsky.feed.getTimeline/../" + nsid, "/xrpc/app.bsky.feed.getTimeline%2F..%2F" + nsid,
		} {
			is(t, "400 GuardRefused", a.get(path))
			is(t, "400 GuardRefused", a.get(path, "Atproto-Proxy", "did:web:listed.test#feeds"))
			is(t, "400 GuardRefused", a.post(path, "{}"))
		}
		is(t, "404 NotFound", a.post("//xrpc/"+nsid, "{}"))
	}
	for _, nsid := range []string{
		"app.bsky.notification.registerPush", "app.bsky.notification.unregisterPush", "app.bsky.feed.notYetInvented",
		"chat.bsky.convo.addReaction", "chat.bsky.actor.deleteAccount", "com.example.doThing", unreadCount,
	} {
		got := a.post(nsid, "{}")
		is(t, "400 GuardRefused", got)
		assert.NotContains(t, got.Message, "AllowProcedure", "that remedy is not open to an agent")
	}
	is(t, "400 GuardRefused", a.get("tools.ozone.moderation.queryEvents"))
	is(t, "400 GuardRefused", a.get(createRecord))
	is(t, "400 GuardRefused", a.do(http.MethodPut, createRecord, strings.NewReader(a.postBody("Some oolong."))))
	is(t, "404 NotFound", a.get("/.well-known/oauth-protected-resource"))
	is(t, "404 NotFound", a.post("/oauth/token", ""))
	assert.Empty(t, s.requestsSince(before))
}

func TestTheProxyHeaderNamesOnlyListedServices(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, `services = ["did:web:listed.test#feeds"]`))
	allowed := []string{"did:web:api.bsky.app#bsky_appview", chat, "did:web:listed.test#feeds"}
	for _, service := range allowed {
		a.get(unreadCount, "Atproto-Proxy", service)
	}
	for _, service := range []string{"did:web:other.test#feeds", "did:web:listed.test#other", "did:web:listed.test", chat + ", did:web:other.test#feeds"} {
		is(t, "400 GuardRefused", a.get(unreadCount, "Atproto-Proxy", service))
		is(t, "400 GuardRefused", a.get(unreadCount, "Atproto-Proxy", chat, "atproto-proxy", service))
		is(t, "400 GuardRefused", a.post(createRecord, a.postBody("Some oolong."), "Atproto-Proxy", service))
	}
	is(t, "401 AuthMissing", a.with("").get(getRecord, "Atproto-Proxy", chat))

	var named []string
	for _, r := range s.requests(unreadCount) {
		named = append(named, r.Header.Get("Atproto-Proxy"))
	}
	assert.Equal(t, allowed, named)
	a.get("com.example.getFeeds", "Atproto-Proxy", allowed[2])
	assert.Len(t, s.requests("com.example.getFeeds"), 1, "a listed service has queries of its own")
}

func TestServiceTokensAreOnlyForVideo(t *testing.T) {
	const method = "com.atproto.server.getServiceAuth"
	s := newShop(t)
	s.behind(map[string]http.HandlerFunc{"com.atproto.server.describeServer": func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"did":"did:web:pds.test"}`)
	}})
	a := s.serve()
	for _, query := range []string{
		"aud=did:web:video.bsky.app",
		"aud=did:web:video.bsky.app&lxm=com.atproto.repo.createRecord",
		"aud=did:web:api.bsky.chat&lxm=chat.bsky.convo.sendMessage",
		"aud=did:web:other.test&lxm=com.atproto.repo.uploadBlob",
		"aud=did:web:other.test&lxm=app.bsky.video.getUploadLimits",
	} {
		is(t, "400 GuardRefused", a.get(method+"?"+query))
	}
	require.Empty(t, s.requests(method))

	a.get(method + "?aud=did:web:video.bsky.app&lxm=app.bsky.video.getUploadLimits&lxm=com.atproto.server.createAccount&lxm[]=com.atproto.server.createAccount")
	a.get(method+"?aud=did:web:gateway.test&lxm=com.atproto.repo.uploadBlob&exp=5", "Host", "gateway.test:8443")
	got := s.requests(method)
	require.Len(t, got, 2)
	assert.Equal(t, url.Values{"aud": {"did:web:video.bsky.app"}, "lxm": {"app.bsky.video.getUploadLimits"}}, got[0].Query)
	assert.Equal(t, url.Values{"aud": {"did:web:pds.test"}, "lxm": {uploadBlob}, "exp": {"5"}}, got[1].Query, "the audience is the real PDS")
}

func TestTheVideoServicesMethodsSayWhereToGo(t *testing.T) {
	const listed = "did:web:video.test#video"
	s := newShop(t)
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Header.Get("Atproto-Proxy"), string(body))
	}
	s.behind(map[string]http.HandlerFunc{"app.bsky.video.getUploadLimits": echo, "app.bsky.video.uploadVideo": echo})
	a := s.serve(policy(t, `services = ["`+listed+`"]`))
	for _, got := range []answer{a.get("app.bsky.video.getUploadLimits"), a.post("app.bsky.video.uploadVideo", "frames")} {
		is(t, "400 GuardRefused", got)
		assert.Contains(t, got.Message, "getServiceAuth")
	}
	is(t, "400 GuardRefused", a.post("app.bsky.video.uploadVideo", "frames", "Atproto-Proxy", "did:web:other.test#video"))

	// A service that the policy lists gets them.
	assert.Equal(t, listed, a.get("app.bsky.video.getUploadLimits", "Atproto-Proxy", listed).body)
	assert.Equal(t, listed+"frames", a.post("app.bsky.video.uploadVideo", "frames", "Atproto-Proxy", listed, "Content-Type", "video/mp4").body)
}

func TestTheSessionSaysThatTheEmailIsConfirmed(t *testing.T) {
	s := newShop(t)
	s.behind(map[string]http.HandlerFunc{createSession: func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"did":%q,"handle":"shop.test","email":"owner@shop.test","emailConfirmed":true,"accessJwt":"access","refreshJwt":"refresh"}`, s.account.DID)
	}})
	a := s.serve()
	for _, got := range []answer{a.get(getSession), a.logIn("shop.test", testbed.AgentPassword)} {
		assert.Contains(t, got.body, `"emailConfirmed":true`)
		assert.NotContains(t, got.body, "owner@")
	}
}

func TestReadsAndBlobsPass(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	question := s.reader.Post("@shop.test is there oolong?")
	assert.Contains(t, a.get("/XRPC/app.bsky.notification.listnotifications/?limit=1", "Cookie", "a=b", "X-Http-Method-Override", "POST").body, question.URI)
	passed := s.requests("app.bsky.notification.listNotifications")[0].Header
	assert.Empty(t, passed.Get("Cookie")+passed.Get("X-Http-Method-Override"))
	is(t, "200", a.post("app.bsky.notification.updateSeen", `{"seenAt":"2026-01-01T00:00:00Z"}`))
	is(t, "400 RecordNotFound", a.get(getRecord+"?repo=reader.test&collection=app.bsky.feed.post&rkey=none"))

	is(t, "200", a.with("").get("com.atproto.identity.resolveHandle?handle=reader.test"))
	assert.Empty(t, s.requests("com.atproto.identity.resolveHandle")[0].Header.Get("Authorization"), "a stranger does not read as the account")

	own := a.get("com.atproto.repo.describeRepo?repo=shop.test")
	assert.Contains(t, own.body, `"didDoc"`)
	assert.NotContains(t, own.body, "http://")
	assert.Contains(t, a.get("com.atproto.repo.describeRepo?repo=reader.test").body, "http://")

	picture := bytes.Repeat([]byte("pixels"), 100_000)
	uploaded := a.do(http.MethodPost, uploadBlob, io.MultiReader(bytes.NewReader(picture)), "Content-Type", "image/png")
	is(t, "200", uploaded)
	blob := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(uploaded.body), `{"blob":`), "}")
	is(t, "200", a.post(createRecord, a.postBody("Our oolong.", `"embed":{"$type":"app.bsky.embed.images","images":[{"alt":"A tin","image":`+blob+`}]}`)))
	_, rest, _ := strings.Cut(blob, `"$link":"`)
	cid, _, _ := strings.Cut(rest, `"`)
	assert.True(t, string(picture) == a.get(fmt.Sprintf("com.atproto.sync.getBlob?did=%s&cid=%s", a.did, cid)).body)
}

// behind puts a server before the shop's PDS, which answers the methods in routes.
func (s *shop) behind(routes map[string]http.HandlerFunc) {
	s.pds = mockpds.NewServer()
	s.account = s.pds.Account("shop.test")
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route := routes[strings.TrimPrefix(r.URL.Path, "/xrpc/")]; route != nil {
			route(w, r)
			return
		}
		answer := httptest.NewRecorder()
		s.pds.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.Code)
		_, _ = io.WriteString(w, strings.ReplaceAll(answer.Body.String(), s.pds.URL(), "http://"+r.Host))
	}))
	s.t.Cleanup(front.Close)
	s.Host, s.Password = front.URL, s.account.Password
}

func TestNoAnswerCarriesTheTokenOrLeadsToThePDS(t *testing.T) {
	s := newShop(t)
	quote := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "token=eyJ")
		w.Header().Set("WWW-Authenticate", "Bearer realm="+r.Host)
		w.Header().Set("RateLimit-Remaining", "7")
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"error":"Forbidden","message":%q}`, r.Header.Get("Authorization"))
	}
	s.behind(map[string]http.HandlerFunc{
		unreadCount: quote, createRecord: quote,
		"com.atproto.sync.getBlob": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+r.Host+"/elsewhere", http.StatusTemporaryRedirect)
		},
	})
	a := s.serve()
	for _, got := range []answer{a.get(unreadCount), a.say("Some oolong.")} {
		is(t, "403 Forbidden", got)
		assert.Equal(t, "Bearer [token]", got.Message)
		assert.Equal(t, "7", got.header.Get("RateLimit-Remaining"))
		assert.Empty(t, got.header.Get("Set-Cookie")+got.header.Get("WWW-Authenticate"))
	}
	got := a.get("com.atproto.sync.getBlob")
	is(t, "502 UpstreamFailure", got)
	assert.NotContains(t, fmt.Sprint(got.header, got.body), s.Host)
}

func TestReadsAndUploadsStream(t *testing.T) {
	s := newShop(t)
	downloading, uploading := make(chan struct{}), make(chan struct{})
	s.behind(map[string]http.HandlerFunc{
		"com.atproto.sync.getBlob": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 64<<10))
			w.(http.Flusher).Flush()
			receive(t, downloading)
			panic(http.ErrAbortHandler)
		},
		uploadBlob: func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.CopyN(io.Discard, r.Body, 1)
			close(uploading)
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, n+1)
		},
	})
	a := s.serve()

	resp, err := (&http.Client{Timeout: patience}).Get(a.URL + "/xrpc/com.atproto.sync.getBlob")
	require.NoError(t, err)
	defer resp.Body.Close()
	_, err = io.ReadFull(resp.Body, make([]byte, 1))
	require.NoError(t, err)
	close(downloading)
	_, err = io.ReadAll(resp.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF, "half an answer does not pass for a whole one")

	body, feed := io.Pipe()
	go func() {
		_, _ = feed.Write(make([]byte, 64<<10))
		receive(t, uploading)
		_, _ = feed.Write(make([]byte, 64<<10))
		feed.Close()
	}()
	assert.Equal(t, fmt.Sprint(128<<10), a.do(http.MethodPost, uploadBlob, body, "Content-Type", "video/mp4").body)
}
