package gateway_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// The tests run the command as a process of its own, as its users do.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // They mostly wait for that process. The command line can still change it.
	testscript.Main(m, map[string]func(){"bskyguard": func() { os.Exit(command.Main()) }})
}

const (
	createRecord   = "com.atproto.repo.createRecord"
	applyWrites    = "com.atproto.repo.applyWrites"
	getRecord      = "com.atproto.repo.getRecord"
	uploadBlob     = "com.atproto.repo.uploadBlob"
	createSession  = "com.atproto.server.createSession"
	refreshSession = "com.atproto.server.refreshSession"
	getSession     = "com.atproto.server.getSession"
	sendMessage    = "chat.bsky.convo.sendMessage"
	unreadCount    = "app.bsky.notification.getUnreadCount"

	chat       = "did:web:api.bsky.chat#bsky_chat"
	approveAll = `approval = "all"`
	// inWords is in every text that a test writes, so that no log may hold it.
	inWords = "oolong"
)

// A shop is an account on a mock PDS, and the way to run the command for it.
type shop struct {
	testbed.Setup
	t               *testing.T
	pds             *mockpds.Server
	account, reader *mockpds.Account
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	// As on Bluesky, the login host is not the account's PDS.
	pds := mockpds.New(t, mockpds.WithEntryway())
	account := pds.Account("shop.test")
	return &shop{t: t, pds: pds, account: account, reader: pds.Account("reader.test"), Setup: testbed.Setup{
		Program: "bskyguard", Host: pds.URL(), Identifier: account.Handle, Password: account.Password,
		Ledger: ledgertest.File(t), Sessions: t.TempDir(),
	}}
}

// policy returns the flag that names a file with these contents.
func policy(t *testing.T, contents string) string {
	path := filepath.Join(t.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return "--policy=" + path
}

// owner opens the ledger, as the owner's own process would.
func (s *shop) owner() *ledgerfile.Ledger { return ledgertest.Open(s.t, s.Ledger) }

func (s *shop) texts() (texts []string) {
	for _, post := range s.account.Posts() {
		texts = append(texts, post.Text())
	}
	return texts
}

// requests returns what reached the PDS for a method.
func (s *shop) requests(method string) (found []mockpds.Request) {
	for _, r := range s.pds.Requests() {
		if strings.EqualFold(r.Method, method) {
			found = append(found, r)
		}
	}
	return found
}

// requestsSince returns what has reached the PDS since its request number n, less the
// gateway's own looks at the repo, which come at any time.
func (s *shop) requestsSince(n int) []mockpds.Request {
	return slices.DeleteFunc(s.pds.Requests()[n:], func(r mockpds.Request) bool {
		return r.Method == "com.atproto.sync.getRepo" || r.Method == "com.atproto.sync.getLatestCommit"
	})
}

// patience is how long a test waits for any one thing, so that none can hang. It also
// bounds a gateway's life, so it must outlast a whole test on a loaded machine.
const patience = 8 * time.Minute

// inTime returns the context for a request or a process.
func inTime(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// receive returns the next value of a channel, or fails the test.
func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-inTime(t).Done():
		t.Error("nothing arrived")
	}
	return value
}

// node returns the command that runs a script, and kills it if it takes too long.
func node(t *testing.T, script string, args ...string) *exec.Cmd {
	unlimited := testbed.Node(t, script, args...)
	cmd := exec.CommandContext(inTime(t), unlimited.Path, unlimited.Args[1:]...)
	cmd.Dir, cmd.Env = unlimited.Dir, unlimited.Env
	return cmd
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	require.Eventually(t, happened, patience, 50*time.Millisecond, what)
}

// An agent is logged in to a gateway, and speaks plain HTTP.
type agent struct {
	*testbed.Gateway
	t              *testing.T
	ctx            context.Context // if not the test's
	did            string
	token, refresh string
}

// serve starts a gateway. When the test ends its log must hold no secret and no
// text of a draft.
func (s *shop) serve(args ...string) *agent {
	s.t.Helper()
	g, err := s.Serve(inTime(s.t), args...)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		g.Kill()
		for _, secret := range []string{s.Password, testbed.AgentPassword, "eyJ", inWords} {
			assert.NotContains(s.t, g.Log(), secret)
		}
		for line := range strings.Lines(g.Log()) {
			assert.True(s.t, json.Valid([]byte(line)), "not a line of the log: %s", line)
		}
		if s.t.Failed() {
			s.t.Log(g.Log())
		}
	})
	c, err := g.LogIn(inTime(s.t))
	require.NoError(s.t, err)
	return &agent{Gateway: g, t: s.t, did: c.Auth.Did, token: c.Auth.AccessJwt, refresh: c.Auth.RefreshJwt}
}

// with returns the agent holding another token, or none.
func (a agent) with(token string) *agent { a.token = token; return &a }

// An answer has status 0 if the connection failed.
type answer struct {
	status int
	header http.Header
	body   string

	Error, Message, Batch string
	URI                   string
	AccessJWT, RefreshJWT string
}

// String returns the status and the error, as in "400 GuardRefused".
func (a answer) String() string { return strings.TrimSpace(fmt.Sprint(a.status, " ", a.Error)) }

// do sends a request. path is a method's NSID unless it begins with a slash, and
// headers are pairs of name and value.
func (a *agent) do(verb, path string, body io.Reader, headers ...string) answer {
	if !strings.HasPrefix(path, "/") {
		path = "/xrpc/" + path
	}
	req, err := http.NewRequestWithContext(cmp.Or(a.ctx, inTime(a.t)), verb, a.URL+path, body)
	require.NoError(a.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	req.Header.Set("Content-Type", cmp.Or(req.Header.Get("Content-Type"), "application/json"))
	req.Host = req.Header.Get("Host")
	if a.token != "" {
		req.Header.Set("Authorization", "Bearer "+a.token)
	}
	//bskyguard:unguarded the gateway is its guard
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return answer{Message: err.Error()}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	out := answer{status: resp.StatusCode, header: resp.Header, body: string(data)}
	_ = json.Unmarshal(data, &out) // Not every answer is JSON.
	return out
}

func (a *agent) get(path string, headers ...string) answer {
	return a.do(http.MethodGet, path, nil, headers...)
}

func (a *agent) post(path, body string, headers ...string) answer {
	return a.do(http.MethodPost, path, strings.NewReader(body), headers...)
}

func (a *agent) logIn(identifier, password string) answer {
	return a.with("").post(createSession, fmt.Sprintf(`{"identifier":%q,"password":%q}`, identifier, password))
}

// postBody is the body of a createRecord. more are further fields of the post.
func (a *agent) postBody(text string, more ...string) string {
	return fmt.Sprintf(`{"repo":%q,"collection":"app.bsky.feed.post","record":{"text":%q,"createdAt":%q%s}}`,
		a.did, text, syntax.DatetimeNow(), strings.Join(append([]string{""}, more...), ","))
}

func (a *agent) say(text string) answer { return a.post(createRecord, a.postBody(text)) }

// reply answers a post that begins a thread.
func (a *agent) reply(parent mockpds.Record, text string) answer {
	ref := fmt.Sprintf(`{"uri":%q,"cid":%q}`, parent.URI, parent.CID)
	return a.post(createRecord, a.postBody(text, `"reply":{"root":`+ref+`,"parent":`+ref+`}`))
}

func (a *agent) message(convo, text string) answer {
	return a.post(sendMessage, fmt.Sprintf(`{"convoId":%q,"message":{"text":%q}}`, convo, text), "Atproto-Proxy", chat)
}

func is(t *testing.T, want string, got answer) {
	t.Helper()
	assert.Equal(t, want, got.String(), "%s%s", got.body, got.Message)
}
