package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestAWriteGetsThePDSsOwnAnswer(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	sent := a.post("/XRPC/com.atproto.repo.createrecord/", a.postBody("Some oolong."))
	is(t, "200", sent)
	require.Len(t, s.account.Posts(), 1)
	assert.Equal(t, s.account.Posts()[0].URI, sent.URI)
	assert.Contains(t, sent.body, `"commit"`)

	convo := s.account.Convo(s.reader)
	is(t, "200", a.message(convo, "Your oolong has left."))
	assert.Len(t, s.pds.Messages(convo), 1)

	s.pds.Inject(createRecord, mockpds.RateLimited(time.Minute))
	limited := a.say("More oolong.")
	is(t, "429 RateLimitExceeded", limited)
	assert.NotEmpty(t, limited.header.Get("RateLimit-Reset"))
}

func TestARefusalSaysWhy(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, "[guards.debris]\nmode = \"refuse\""))
	for want, got := range map[string]answer{
		"debris: ":        a.say("<think>oolong</think>Hello"),
		"well-formed: ":   a.post("/XRPC/com.atproto.repo.CREATERECORD/", a.postBody(strings.Repeat("oolong ", 50))),
		"secret: ":        a.say("My oolong token is " + a.token),
		"uncompressed":    a.post(createRecord, a.postBody("Some oolong."), "Content-Encoding", "gzip"),
		"UTF-8":           a.post(createRecord, a.postBody("Some oolong."), "Content-Type", "application/json; charset=utf-7"),
		"its own account": a.post(createRecord, strings.Replace(a.postBody("Some oolong."), a.did, s.reader.DID.String(), 1)),
	} {
		is(t, "400 GuardRefused", got)
		assert.Contains(t, got.Message, want)
	}
	assert.Empty(t, s.requests(createRecord))
}

// The gateway cuts that remedy out of a message by its words, so this holds each message to its end.
func TestAnAgentIsNotToldToGiveAllowBotAReason(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	bot := s.pds.Account("echo.test")
	bot.LabelBot()
	refused := a.reply(bot.Post("Great post!"), "Try our oolong.")
	is(t, "400 GuardRefused", refused)
	assert.Equal(t, "known bot: reply 1 reaches "+bot.DID.String()+", which labels itself a bot; drop it", refused.Message)

	defer s.pds.LagIndex()()
	question := s.pds.Account("new.test").Post("What is there?")
	s.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Query.Get("collection") == "app.bsky.actor.profile" {
			return mockpds.Fail(http.StatusBadRequest, "RepoNotFound")
		}
		return mockpds.Pass()
	})
	unsure := a.reply(question, "There is oolong.")
	is(t, "503 GuardUnavailable", unsure)
	assert.Contains(t, unsure.Message, "(if the account is gone, drop the item)")
	assert.Empty(t, s.texts())
}

// The gateway reads only a write's repo, and relies on the guard to refuse a body that has two.
func TestNoDraftIsKeptForAnotherRepo(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, approveAll))
	own, other := `"repo":"`+a.did+`"`, `"repo":"`+s.reader.DID.String()+`"`
	capital := strings.Replace(other, "repo", "Repo", 1)
	for _, repo := range []string{other + "," + own, own + "," + other, other + `,"repo":null`, own + "," + capital, capital} {
		is(t, "400 GuardRefused", a.post(createRecord, strings.Replace(a.postBody("Some oolong."), own, repo, 1)))
	}
	pending, err := s.owner().Pending(inTime(t))
	require.NoError(t, err)
	assert.Empty(t, pending)
}

func TestOverTheBudget(t *testing.T) {
	s := newShop(t)
	a := s.serve("--hourly-points=4")
	is(t, "200", a.say("Some oolong."))
	held := a.say("More oolong.")
	is(t, "429 RateLimitExceeded", held)
	wait, _ := strconv.Atoi(held.header.Get("Retry-After"))
	assert.InDelta(t, 3600, wait, 120)
	reset, _ := strconv.Atoi(held.header.Get("RateLimit-Reset"))
	assert.InDelta(t, time.Now().Add(time.Hour).Unix(), reset, 120)
	assert.Len(t, s.texts(), 1)
}

func TestALookupThatFails(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	question := s.reader.Post("What is there?")
	s.pds.InjectFunc(func(mockpds.Request) mockpds.Fault { return mockpds.Fail(http.StatusForbidden, "Forbidden") })
	is(t, "503 GuardUnavailable", a.reply(question, "There is oolong."))
	s.pds.InjectFunc(nil)
	assert.Empty(t, s.texts())
	is(t, "200", a.reply(question, "There is oolong."))
}

func TestAPasswordWithoutAccessToMessages(t *testing.T) {
	s := newShop(t)
	s.Password = s.account.PasswordWithoutDMs()
	got := s.serve().message(s.account.Convo(s.reader), "Your oolong has left.")
	is(t, "400 InvalidToken", got)
	assert.Contains(t, got.Message, "DM access")
	assert.Len(t, s.requests(createSession), 1)
}

func TestTheVerySameRequestIsOnePost(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	body := a.postBody("Some oolong.")
	first := a.post(createRecord, body)
	a.Kill() // as if just before the answer left
	a = s.serve()
	assert.Equal(t, first.URI, a.post(createRecord, body).URI)
	is(t, "400 GuardRefused", a.say("Some oolong.")) // With a new time it is a new post, and a repeat.
	assert.Len(t, s.texts(), 1)
}

func TestNoPasswordIsPostedOrRecorded(t *testing.T) {
	s := newShop(t)
	const owners = "the-owner-s-own-password"
	s.Env = []string{"BSKYGUARD_OWNER_PASSWORD=" + owners}
	a := s.serve()
	m := a.tools()
	for _, secret := range []string{s.Password, testbed.AgentPassword, owners, a.token} {
		assert.Contains(t, a.say("Login failed: "+secret).Message, "secret: ")
		assert.Contains(t, m.fails("send", items(row{"kind": "post", "text": "Login failed: " + secret})), "secret: ")
		m.works("skip", row{"target": s.reader.Post("Log in?").URI, "reason": "Login failed: " + secret})
		assert.NotContains(t, ledgertest.Bytes(t, s.Ledger), secret)
	}
	assert.Empty(t, s.texts())
}

func TestAnUnknownOutcomeIsSafeToRepeat(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	s.pds.Inject(createRecord, mockpds.LoseResponse())
	s.pds.Inject(getRecord, mockpds.Fail(http.StatusForbidden, "Forbidden"))
	is(t, "502 OutcomeUnknown", a.say("Some oolong."))
	again := a.say("Some oolong.")
	is(t, "200", again)
	require.Len(t, s.account.Posts(), 1)
	assert.Equal(t, s.account.Posts()[0].URI, again.URI)
}

func TestBodiesOverTheLimit(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	for method, size := range map[string]int{createRecord: 1_000_001, "app.bsky.actor.putPreferences": 1_000_001, uploadBlob: 300_000_001} {
		// The answer comes before any of the body has been sent.
		conn, err := net.Dial("tcp", strings.TrimPrefix(a.URL, "http://"))
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		fmt.Fprintf(conn, "POST /xrpc/%s HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", method, a.token, size)
		status, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		assert.Contains(t, status, "413", method)
		conn.Close()
	}
	unsized := bufio.NewReader(strings.NewReader(a.postBody(strings.Repeat("x", 1_000_000))))
	is(t, "413 PayloadTooLarge", a.do(http.MethodPost, createRecord, unsized))
}

// hold makes the PDS keep the next request for a method waiting, and returns once
// it does. send makes that request. release lets it through, and returns what
// send got.
func (s *shop) hold(method string, send func() answer) (release func() answer) {
	arrived, released, got := make(chan struct{}), make(chan struct{}), make(chan answer, 1)
	s.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == method {
			s.pds.InjectFunc(nil)
			close(arrived)
			receive(s.t, released)
		}
		return mockpds.Pass()
	})
	go func() { got <- send() }()
	receive(s.t, arrived)
	return func() answer { close(released); return receive(s.t, got) }
}

func TestSIGTERMFinishesWhatIsInFlight(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	release := s.hold(createRecord, func() answer { return a.say("Some oolong.") })
	stopped := make(chan error, 1)
	go func() { stopped <- a.Stop() }()
	eventually(t, "it stops listening", func() bool { return a.get(getSession).status == 0 })
	is(t, "200", release())
	require.NoError(t, receive(t, stopped))
	unsettled, err := s.owner().Unsettled(inTime(t))
	require.NoError(t, err)
	assert.Empty(t, unsettled)
}

func TestSIGKILLLosesAndDoublesNothing(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	release := s.hold(createRecord, func() answer { return a.say("Some oolong.") })
	a.Kill()
	is(t, "0", release())
	eventually(t, "the post is stored", func() bool { return len(s.texts()) == 1 })
	owner := s.owner()
	unsettled, err := owner.Unsettled(inTime(t))
	require.NoError(t, err)
	require.Len(t, unsettled, 1)

	a = s.serve()
	r, err := owner.Receipt(inTime(t), unsettled[0].Batch)
	require.NoError(t, err)
	assert.Equal(t, 1, r.Count(ledgerfile.Sent), "it is settled at the start")
	assert.Equal(t, s.account.Posts()[0].URI, a.say("Some oolong.").URI)
	assert.Len(t, s.texts(), 1)
}

func TestAnAgentThatHangsUpAndRepeatsPostsOnce(t *testing.T) {
	s := newShop(t)
	a := s.serve()
	ctx, hangUp := context.WithCancel(inTime(t))
	impatient := *a
	impatient.ctx = ctx
	release := s.hold(createRecord, func() answer { return impatient.say("Some oolong.") })
	hangUp()
	eventually(t, "the gateway notices", func() bool { return strings.Contains(a.Log(), "OutcomeUnknown") })
	release()
	is(t, "200", a.say("Some oolong."))
	assert.Len(t, s.texts(), 1)
}
