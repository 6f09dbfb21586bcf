package page_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const approveAll = `approval = "all"`

// An office is a new home folder with no variables but its own, and a PDS for its accounts.
type office struct {
	server
	machine
	home string
	host string
	mock *mockpds.Server // nil on the reference network
}

func newOffice(t *testing.T) *office {
	home := filepath.Join(t.TempDir(), "home")
	o := &office{machine: newMachine(t, home), home: home, mock: mockpds.New(t)}
	o.host = o.mock.URL()
	return o
}

func eachOffice(t *testing.T, test func(*testing.T, *office)) {
	t.Parallel()
	t.Run("mock", func(t *testing.T) { test(t, newOffice(t)) })
	t.Run("reference", func(t *testing.T) {
		o := newOffice(t)
		o.host, o.mock = testbed.NeedReference(t).Home, nil
		test(t, o)
	})
}

func (o *office) file(contents string) string {
	path := filepath.Join(o.t.TempDir(), "file")
	require.NoError(o.t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

func (o *office) serve(args ...string) {
	o.server = o.startServer(append([]string{"--addr", ":0", "--owner-addr", ":0"}, args...)...)
}

func (o *office) invite(name string) string {
	var out struct{ SignIn string }
	o.runJSON(&out, "reviewers", "add", name)
	return out.SignIn
}

func (o *office) signIn(link string) *visitor {
	v := newVisitor(o.t, o.Owner)
	require.Contains(o.t, v.get(link).press("Sign in").text, "Inbox")
	return v
}

// A tenant is an account of an office. Its last fields are what setup printed.
type tenant struct {
	*testbed.Account
	o                                  *office
	handle, appPassword                string
	DID, AgentPassword, Policy, SignIn string
}

func (o *office) signUp(name string) *tenant {
	account, err := testbed.SignUp(o.t.Context(), o.host, name)
	require.NoError(o.t, err)
	a := &tenant{Account: account, o: o, handle: account.Auth.Handle}
	if o.mock != nil {
		a.appPassword = o.mock.Account(a.handle).PasswordWithScopes("transition:generic", "transition:chat.bsky")
		return a
	}
	made, err := atproto.ServerCreateAppPassword(o.t.Context(), account.Client(), &atproto.ServerCreateAppPassword_Input{Name: "bskyguard"})
	require.NoError(o.t, err)
	a.appPassword = made.Password
	return a
}

func (a *tenant) setUp(args ...string) *tenant {
	a.o.env["PASSWORD"] = a.appPassword
	a.o.runJSON(a, append([]string{"setup", a.handle, "--host", a.Host}, args...)...)
	a.o.env["PASSWORD"] = ""
	return a
}

func (o *office) add(name, policy string) *tenant {
	return o.signUp(name).setUp("--policy", o.file(policy))
}

func (o *office) logIn(identifier, password string) (*xrpc.Client, error) {
	c := &xrpc.Client{Host: o.URL, Client: newClient()}
	out, err := atproto.ServerCreateSession(o.t.Context(), c, &atproto.ServerCreateSession_Input{Identifier: identifier, Password: password})
	if err == nil {
		c.Auth = &xrpc.AuthInfo{AccessJwt: out.AccessJwt, Did: out.Did}
	}
	return c, err
}

func (a *tenant) agent() *xrpc.Client {
	c, err := a.o.logIn(a.handle, a.AgentPassword)
	require.NoError(a.o.t, err)
	return c
}

func postTo(c *xrpc.Client, repo, text string) (*atproto.RepoCreateRecord_Output, error) {
	return atproto.RepoCreateRecord(context.Background(), c, &atproto.RepoCreateRecord_Input{
		Repo: repo, Collection: "app.bsky.feed.post",
		Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}},
	})
}

// say posts as the account's agent.
func (a *tenant) say(text string) error {
	_, err := postTo(a.agent(), a.DID, text)
	return err
}

// draft returns the batch of a post that waits.
func (a *tenant) draft(text string) string {
	require.ErrorContains(a.o.t, a.say(text), "AwaitingApproval")
	var pending []struct{ Batch string }
	a.o.runJSON(&pending, "pending", "--account", a.handle)
	return pending[len(pending)-1].Batch
}

// call returns the status and the body of the answer to an MCP tool.
func (o *office) call(password, tool, arguments string) string {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
	r, err := http.NewRequestWithContext(o.t.Context(), http.MethodPost, o.URL+"/mcp", strings.NewReader(body))
	require.NoError(o.t, err)
	r.Header = http.Header{"Authorization": {"Bearer " + password}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	answer, err := newClient().Do(r)
	require.NoError(o.t, err)
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	require.NoError(o.t, err)
	return answer.Status + " " + string(data)
}

// awaitStored waits until the PDS has just these posts of the account's.
func (a *tenant) awaitStored(want ...string) {
	a.o.t.Helper()
	require.EventuallyWithT(a.o.t, func(t *assert.CollectT) {
		records, err := a.Records(context.Background(), "app.bsky.feed.post")
		assert.NoError(t, err)
		var texts []string
		for _, r := range records {
			var post struct{ Text string }
			assert.NoError(t, json.Unmarshal(r.Value, &post))
			texts = append(texts, post.Text)
		}
		assert.ElementsMatch(t, want, texts)
	}, patience, checkEvery)
}

func TestEachAccountHasItsOwnPolicyPauseAndBudget(t *testing.T) {
	eachOffice(t, func(t *testing.T, o *office) {
		shop, cafe := o.add("shop", approveAll), o.add("cafe", `approval = "none"`)
		o.serve("--hourly-points=10")
		require.NoError(t, cafe.say("Coffee."))
		batch := shop.draft("Tea.")

		assert.Contains(t, o.run(0, "", "pause", "--account", shop.handle, "--reason", "checking"), "No write of @"+shop.handle)
		assert.Contains(t, o.run(0, "", "unpause"), "bskyguard unpause --account @"+shop.handle)
		o.run(0, "", "approve", batch)
		require.ErrorContains(t, shop.say("More tea."), "Paused")
		assert.Contains(t, o.call(shop.AgentPassword, "status", "{}"), `"paused":true`)
		assert.Contains(t, o.call(cafe.AgentPassword, "status", "{}"), `"paused":false`)
		require.NoError(t, cafe.say("Cake."))
		require.NoError(t, cafe.say("Scones."))
		require.Error(t, cafe.say("One too many."))
		shop.awaitStored()

		o.run(0, "", "--account", shop.DID, "unpause")
		shop.awaitStored("Tea.")
		cafe.awaitStored("Coffee.", "Cake.", "Scones.")
		owner := o.signIn(shop.SignIn)
		assert.Regexp(t, `Budget left for @`+shop.handle+`.*hour7 of 10.*Every write.*Budget left for @`+cafe.handle+`.*hour1 of 10.*Nothing`, owner.get("/report").text)
		assert.Contains(t, owner.get("/metrics").html, `bskyguard_points_spent{account="`+shop.handle+`",window="hour"} 3`)
	})
}

func TestAnAgentReachesNothingOfAnotherAccount(t *testing.T) {
	eachOffice(t, func(t *testing.T, o *office) {
		shop, cafe := o.add("shop", approveAll+"\nwaiting = \"accept\""), o.add("cafe", `approval = "none"`)
		o.serve()
		draft, err := postTo(shop.agent(), shop.DID, "A secret plan.")
		require.NoError(t, err)
		var pending []struct{ Batch string }
		o.runJSON(&pending, "pending")
		rkey := syntax.ATURI(draft.Uri).RecordKey().String()

		for _, wrong := range [][2]string{{shop.handle, cafe.AgentPassword}, {cafe.DID, shop.AgentPassword}, {shop.handle, shop.appPassword}} {
			_, err := o.logIn(wrong[0], wrong[1])
			require.ErrorContains(t, err, "AuthenticationRequired")
		}
		other := cafe.agent()
		_, err = postTo(other, shop.DID, "Not mine.")
		require.ErrorContains(t, err, "only to its own account")
		_, err = atproto.RepoGetRecord(t.Context(), other, "", "app.bsky.feed.post", shop.DID, rkey)
		require.Error(t, err)
		_, err = atproto.RepoGetRecord(t.Context(), &xrpc.Client{Host: o.URL, Client: newClient()}, "", "app.bsky.feed.post", shop.DID, rkey)
		require.Error(t, err)
		_, err = atproto.RepoGetRecord(t.Context(), shop.agent(), "", "app.bsky.feed.post", shop.DID, rkey)
		require.NoError(t, err)
		_, _ = atproto.RepoDeleteRecord(t.Context(), other, &atproto.RepoDeleteRecord_Input{Repo: cafe.DID, Collection: "app.bsky.feed.post", Rkey: rkey})

		ofBatch := fmt.Sprintf(`{"batch":%q}`, pending[0].Batch)
		assert.Contains(t, o.call(shop.AgentPassword, "status", ofBatch), "A secret plan.")
		for tool, arguments := range map[string][]string{
			"status": {"{}", ofBatch}, "decisions": {"{}"}, "thread": {fmt.Sprintf(`{"uri":%q}`, draft.Uri)},
		} {
			for _, given := range arguments {
				assert.NotContains(t, o.call(cafe.AgentPassword, tool, given), "secret plan")
			}
		}
		assert.NotContains(t, o.call(cafe.AgentPassword, "send", fmt.Sprintf(`{"items":[{"kind":"reply","parent":%q,"text":"Seen it."}]}`, draft.Uri)), "futureUri")
		assert.Contains(t, o.call(cafe.AgentPassword, "send", `{"items":[{"kind":"post","text":"By MCP."}]}`), `"state":"sent"`)
		assert.Regexp(t, "^401", o.call(other.Auth.AccessJwt, "status", "{}"))
		require.ErrorContains(t, cafe.say("The key is "+cafe.AgentPassword), "secret")

		o.run(0, "", "approve", pending[0].Batch)
		shop.awaitStored("A secret plan.")
		cafe.awaitStored("By MCP.")
	})
}

func TestThePageNamesEachAccountAndCanBeNarrowedToIt(t *testing.T) {
	eachOffice(t, func(t *testing.T, o *office) {
		shop, cafe := o.add("shop", approveAll), o.add("cafe", approveAll)
		o.serve()
		ann := o.signIn(o.invite("Ann"))
		shop.draft("Tea at nine.")
		cafe.draft("Coffee at nine.")
		cafe.draft("Cake at noon.")

		inbox := ann.get("/")
		assert.Contains(t, inbox.card("Tea at nine.").text, "@"+shop.handle)
		narrowed := inbox.follow("@" + cafe.handle + " · 2")
		assert.NotContains(t, narrowed.text, "Tea at nine.")
		narrowed = narrowed.press("Pause this one")
		assert.Contains(t, narrowed.card("Cake at noon.").press("Approve").text, "It goes out when you end the pause")
		inbox.card("Tea at nine.").follow("Edit").press("Save and send", "text", "Tea at ten.")
		shop.awaitStored("Tea at ten.")
		cafe.awaitStored()

		paused := ann.get("/")
		assert.Contains(t, paused.text, "@"+cafe.handle+" is paused")
		paused.press("Unpause and send 1").card("Coffee at nine.").follow("Edit").press("Save and send", "text", "Coffee at ten.")
		cafe.awaitStored("Cake at noon.", "Coffee at ten.")

		history := narrowed.follow("History").follow("Sent")
		assert.Contains(t, history.card("Cake at noon.").text, "From @"+cafe.handle+". Approved by Ann.")
		assert.NotContains(t, history.text, "Tea at ten.")
		assert.Contains(t, history.follow("Undo…").press("The last hour").press("Delete 2 records").text, "Deleted: 2 records")
		cafe.awaitStored()
		shop.awaitStored("Tea at ten.")
		assert.Equal(t, http.StatusNotFound, ann.get("/undo").press("The last hour").status, "an undo names its account")
		ann.get("/history").card("Tea at ten.").follow("Delete this post").press("Delete 1 record")
		shop.awaitStored()
	})
}

func TestAMessageIsShownInItsOwnAccountsConversation(t *testing.T) {
	o := newOffice(t)
	shop, cafe := o.add("shop", approveAll), o.add("cafe", approveAll)
	o.serve()
	convo := o.mock.Account("reader.test").Message(o.mock.Account(cafe.handle), "Have you decaf?").ConvoID
	assert.Contains(t, o.call(cafe.AgentPassword, "send", fmt.Sprintf(`{"items":[{"kind":"message","convo":%q,"text":"We have."}]}`, convo)), "awaiting_approval")
	assert.Contains(t, o.signIn(shop.SignIn).get("/").card("We have.").text, "Have you decaf?")
	assert.Contains(t, o.run(0, "", "review"), "Have you decaf?")
}

func TestCommandsTakeTheAccountFromTheFlagOrTheBatch(t *testing.T) {
	o := newOffice(t)
	shop, cafe := o.add("shop", approveAll), o.add("cafe", `approval = "none"`)
	plan := func(text string) string { return o.file(fmt.Sprintf(`{"kind":"post","text":%q}`, text)) }
	assert.Contains(t, o.run(2, "", "send", plan("Whose?")), "say with --account")
	assert.Contains(t, o.run(2, "", "send", plan("Whose?"), "--account", "typo.test"), "has not been set up")
	o.run(0, "", "send", plan("Coffee."), "--account", "@"+strings.ToUpper(cafe.handle))
	o.run(4, "", "send", plan("Tea."), "--account", shop.handle)

	assert.Regexp(t, `(?s)from @`+cafe.handle+`.*Coffee.*from @`+shop.handle+`.*Tea`, o.run(0, "", "log"))
	for _, name := range []string{"log", "export", "pending"} {
		assert.Contains(t, o.run(0, "", name, "--account", shop.handle), "Tea.", name)
		assert.NotContains(t, o.run(0, "", name, "--account", cafe.handle), "Tea.", name)
	}
	var report ledgerfile.Report
	o.runJSON(&report, "report", "--account", cafe.DID)
	assert.Equal(t, 1, report.Total.Items)
	assert.Contains(t, o.run(0, "", "erase", cafe.DID, "--yes", "--account", shop.handle), "other accounts than @"+shop.handle)

	var pending []struct{ Batch string }
	o.runJSON(&pending, "pending")
	assert.Contains(t, o.run(2, "", "approve", pending[0].Batch, "--account", cafe.handle), "is from @"+shop.handle)
	var edited struct{ Batch string }
	o.runJSON(&edited, "edit", pending[0].Batch, "1", "--text", "Green tea.", "--by", "Ann")
	o.run(0, "", "resume", edited.Batch)
	shop.awaitStored("Green tea.")
	assert.Contains(t, o.run(0, "", "log"), "(approved by Ann)")
	o.run(0, "", "undo", edited.Batch, "--yes")
	shop.awaitStored()
	cafe.awaitStored("Coffee.")

	// The variables win.
	maps.Copy(o.env, map[string]string{"HOST": o.host, "IDENTIFIER": shop.handle, "PASSWORD": shop.Password})
	assert.Contains(t, o.run(2, "", "send", plan("Whose?"), "--account", cafe.handle), "is another account")
	o.run(0, "", "send", plan("At once."))
	shop.awaitStored("At once.")
}

func TestADeadLoginStopsNoOtherAccountAndSetupRevivesIt(t *testing.T) {
	hosts := testbed.NeedReference(t)
	o := newOffice(t)
	o.host, o.mock = hosts.Home, nil
	shop, cafe := o.add("shop", `approval = "none"`), o.add("cafe", `approval = "none"`)
	require.NoError(t, atproto.ServerRevokeAppPassword(t.Context(), shop.Client(), &atproto.ServerRevokeAppPassword_Input{Name: "bskyguard"}))
	o.serve()
	require.NoError(t, cafe.say("Coffee."))
	agent := shop.agent()
	_, err := postTo(agent, shop.DID, "Tea.")
	require.ErrorContains(t, err, "turned down")
	owner := o.signIn(shop.SignIn)
	assert.Contains(t, owner.get("/").text, "@"+shop.handle+": The login has died")

	made, err := atproto.ServerCreateAppPassword(t.Context(), shop.Client(), &atproto.ServerCreateAppPassword_Input{Name: "second"})
	require.NoError(t, err)
	shop.appPassword = made.Password
	shop.setUp()
	owner.await("/healthz", `"login":"ok"`)
	_, err = postTo(agent, shop.DID, "Tea again.")
	require.NoError(t, err, "the agent is still logged in")
	shop.awaitStored("Tea again.")
	cafe.awaitStored("Coffee.")
}

func TestAServerThatIsDownAtTheStartStopsNoOtherAccount(t *testing.T) {
	o := newOffice(t)
	var fault atomic.Int32
	proxy, err := testbed.Proxy(o.host, func(*http.Request) testbed.Fault { return testbed.Fault(fault.Load()) })
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	shop := o.signUp("shop")
	shop.setUp("--host", proxy.URL, "--policy", o.file(`approval = "none"`))
	cafe := o.add("cafe", `approval = "none"`)

	fault.Store(int32(testbed.Fail))
	o.serve()
	require.NoError(t, cafe.say("Coffee."))
	require.Error(t, shop.say("Too early."))
	fault.Store(int32(testbed.Pass))
	require.Eventually(t, func() bool { return shop.say("Tea.") == nil }, patience, checkEvery)
	shop.awaitStored("Tea.")
}

func TestServeFollowsTheAccountsAsTheyAreAddedAndRemoved(t *testing.T) {
	o := newOffice(t)
	shop := o.add("shop", `approval = "none"`)
	o.serve()
	owner, agent := o.signIn(shop.SignIn), shop.agent()
	cafe := o.add("cafe", `approval = "none"`)
	owner.await("/", "2 accounts")
	require.NoError(t, cafe.say("Coffee."))

	o.run(0, "", "accounts", "remove", shop.handle)
	owner.await("/", "bskyguard@"+cafe.handle)
	_, err := postTo(agent, shop.DID, "Still here?")
	require.ErrorContains(t, err, "InvalidToken")
	assert.Regexp(t, "^401", o.call(shop.AgentPassword, "status", "{}"))
	assert.NotContains(t, o.run(0, "", "accounts", "list"), shop.handle)
	assert.NotContains(t, o.written(), shop.appPassword)
	assert.FileExists(t, shop.Policy)
	shop.awaitStored()
	cafe.awaitStored("Coffee.")
}

func TestANotificationNamesItsAccountAndCanBeForOne(t *testing.T) {
	heard := make(chan string, 10)
	hooks := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		heard <- r.URL.Path + " " + string(body)
	}))
	t.Cleanup(hooks.Close)
	o := newOffice(t)
	shop, cafe := o.add("shop", approveAll), o.add("cafe", approveAll)
	o.run(0, "", "reviewers", "add", "Ann", "--owner-url", "https://guard.test")
	o.serve("--notify", "generic+"+hooks.URL+"/all", "--notify", cafe.handle+"=generic+"+hooks.URL+"/cafe")
	news := func(a *tenant) string {
		return a.handle + ": A draft post waits for your approval. https://guard.test/?account=" + strings.ReplaceAll(a.DID, ":", "%3A")
	}

	shop.draft("Tea.")
	assert.Equal(t, "/all "+news(shop), <-heard)
	cafe.draft("Coffee.")
	assert.ElementsMatch(t, []string{"/all " + news(cafe), "/cafe " + news(cafe)}, []string{<-heard, <-heard})
}
