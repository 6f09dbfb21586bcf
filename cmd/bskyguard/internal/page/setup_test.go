package page_test

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// written returns the contents of every file in the home folder, none of which others may read.
func (o *office) written() (all string) {
	require.NoError(o.t, filepath.Walk(o.home, func(path string, info fs.FileInfo, err error) error {
		require.NoError(o.t, err)
		if !strings.HasSuffix(path, "-shm") { // SQLite's index of its log holds no text.
			assert.Zero(o.t, info.Mode().Perm()&0o077, path)
		}
		data, _ := os.ReadFile(path) // A folder has none.
		all += string(data)
		return nil
	}))
	return all
}

func TestFromNothingToAnApproval(t *testing.T) {
	eachOffice(t, func(t *testing.T, o *office) {
		shop := o.signUp("shop")
		setup := []string{"setup", "@" + shop.handle, "--host", o.host}
		if o.mock == nil { // The directory names the server.
			o.env["PLC"] = os.Getenv("REFERENCE_PLC")
			setup = []string{"setup", shop.Auth.Did}
		}
		printed := o.run(0, shop.appPassword+" \r\nperhaps\nN\n", setup...)
		assert.NotContains(t, printed, shop.appPassword)
		assert.Contains(t, printed, "docs/owner.md")
		assert.Contains(t, printed, "█▀▀▀▀▀█")
		var snippet struct {
			MCPServers map[string]struct {
				URL     string
				Headers struct{ Authorization string }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(regexp.MustCompile(`{"mcpServers.*`).FindString(printed)), &snippet))
		assert.Equal(t, "http://127.0.0.1:2590/mcp", snippet.MCPServers[shop.handle].URL)
		shop.DID, shop.AgentPassword = shop.Auth.Did, strings.TrimPrefix(snippet.MCPServers[shop.handle].Headers.Authorization, "Bearer ")
		link := regexp.MustCompile(`http://127.0.0.1:2591(/\S+)`).FindStringSubmatch(printed)[1]

		o.serve()
		assert.NotContains(t, o.written(), shop.AgentPassword)
		assert.NotContains(t, o.written(), filepath.Base(link))
		require.NoError(t, shop.say("You will get a refund."), "a bot that knows nothing of approval carries on")
		shop.awaitStored()
		o.signIn(link).get("/").press("Approve")
		shop.awaitStored("You will get a refund.")
	})
}

func TestSetupWritesNothingUntilAnAppPasswordWorks(t *testing.T) {
	eachOffice(t, func(t *testing.T, o *office) {
		shop := o.signUp("shop")
		for want, c := range map[string]struct{ handle, password, flag string }{
			"main password":             {handle: shop.handle, password: shop.Password},
			"did not accept":            {handle: shop.handle, password: "abcd-efgh-ijkl-mnop"},
			"no account has the handle": {handle: "nobody" + filepath.Ext(shop.handle), password: shop.appPassword},
			"set $BSKYGUARD_PASSWORD":   {handle: shop.handle},
			"line 1":                    {shop.handle, shop.appPassword, "--policy=" + o.file(`approvals = "all"`)},
			"with no path":              {shop.handle, shop.appPassword, "--owner-url=guard.test/x"},
		} {
			o.env["PASSWORD"] = c.password
			assert.Contains(t, o.run(2, "", append([]string{"setup", c.handle, "--host", o.host}, strings.Fields(c.flag)...)...), want)
			assert.NoDirExists(t, o.home)
		}
	})
}

func TestASecondSetupLosesNothing(t *testing.T) {
	o := newOffice(t)
	shop := o.signUp("shop").setUp()
	const own = "# The owner's own.\napproval = \"none\"\n"
	require.NoError(t, os.WriteFile(shop.Policy, []byte(own), 0o600))

	again := *shop
	again.AgentPassword = ""
	assert.Empty(t, again.setUp().AgentPassword)
	o.serve()
	require.NoError(t, shop.say("Under the owner's policy."))
	shop.awaitStored("Under the owner's policy.")
	o.signIn(shop.SignIn)
	o.signIn(again.SignIn)

	shop.setUp("--policy", o.file(approveAll))
	assert.Contains(t, o.written(), own)
	var accounts []struct{ Handle, DID, Policy string }
	o.runJSON(&accounts, "accounts", "list")
	assert.Equal(t, []struct{ Handle, DID, Policy string }{{shop.handle, shop.DID, shop.Policy}}, accounts)
	policy, err := os.ReadFile(shop.Policy)
	require.NoError(t, err)
	assert.Equal(t, approveAll, string(policy))
	assert.Contains(t, o.run(2, "", "serve", "--addr", ":0", "--owner-addr", ":0", "--no-policy"), "has its own policy")
}

func TestALinkWorksOnceAndAPreviewDoesNotUseItUp(t *testing.T) {
	o := newOffice(t)
	o.add("shop", approveAll)
	o.serve()
	link := o.invite("Ann")
	preview := newVisitor(t, o.Owner)
	assert.Equal(t, http.StatusOK, preview.request(http.MethodHead, link, nil).status)
	assert.Contains(t, preview.get(link).text, "Ann")
	assert.Equal(t, "/signin", preview.get("/").address)

	var admitted atomic.Int32
	var racers sync.WaitGroup
	contested := o.invite("Bob")
	for range 4 {
		racers.Go(func() {
			if newVisitor(t, o.Owner).request(http.MethodPost, contested, nil).address == "/" {
				admitted.Add(1)
			}
		})
	}
	racers.Wait()
	assert.EqualValues(t, 1, admitted.Load())

	// The answer to the first of two taps never reaches the browser.
	phone := newVisitor(t, o.Owner)
	form := phone.get(link)
	cookie, _, _ := strings.Cut(form.header.Get("Set-Cookie"), ";")
	newVisitor(t, o.Owner).request(http.MethodPost, link, nil, "Cookie", cookie)
	assert.Contains(t, form.press("Sign in").text, "Signed in as Ann")
	assert.Equal(t, "/", phone.get(link).address)
	assert.Equal(t, http.StatusNotFound, preview.request(http.MethodPost, link, nil).status)
	phone.get("/").press("Sign out")
	assert.Equal(t, http.StatusNotFound, form.press("Sign in").status)

	old, path := o.invite("Ann"), filepath.Join(o.home, "reviewers.json")
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, regexp.MustCompile(`"\d{4}-`).ReplaceAll(data, []byte(`"2001-`)), 0o600))
	assert.Contains(t, preview.get(old).text, "no longer works")
}

func TestRemovingAReviewerEndsTheirVisitsAtOnce(t *testing.T) {
	o := newOffice(t)
	shop := o.add("shop", approveAll)
	o.serve()
	const name = "Ann <b>Lee</b>"
	ann, owner, unused := o.signIn(o.invite(name)), o.signIn(shop.SignIn), o.invite(strings.ToUpper(name))
	shop.draft("Dull.")
	ann.get("/").press("Reject this draft", "reason", "too dull")
	assert.Contains(t, owner.get("/history").card("Dull.").text, "By "+name+": too dull")
	assert.Regexp(t, `^NAME.*\nowner .*\n`+name+` .*\n$`, o.run(0, "", "reviewers", "list"))

	shop.draft("Tea.")
	inbox := ann.get("/")
	o.run(0, "", "reviewers", "remove", strings.ToLower(name))
	assert.Contains(t, inbox.press("Approve").text, "That was not done")
	o.invite(name)
	assert.Equal(t, "/signin", ann.get("/").address, "nor does a new reviewer of that name bring them back")
	assert.Equal(t, http.StatusNotFound, ann.get(unused).status)
	assert.Contains(t, owner.get("/").text, "1 draft waiting")
	shop.awaitStored()

	assert.Contains(t, o.run(2, "", "reviewers", "remove", "Nobody"), "no reviewer is named")
	for _, bad := range []string{" ", "Ann\u202e", "Ann\x1b[2J", strings.Repeat("n", 65)} {
		o.run(2, "", "reviewers", "add", bad)
	}
}

func TestGuessingIsLimitedOverAllConnections(t *testing.T) {
	o := newOffice(t)
	shop := o.add("shop", approveAll)
	o.env["OWNER_PASSWORD"] = ownerPassword
	o.serve()
	owner := newVisitor(t, o.Owner).signIn()

	var answered atomic.Int32
	var guessers sync.WaitGroup
	for range 40 {
		guessers.Go(func() {
			if newVisitor(t, o.Owner).request(http.MethodPost, "/signin", url.Values{"password": {"a guess"}}).status != http.StatusTooManyRequests {
				answered.Add(1)
			}
		})
	}
	guessers.Wait()
	assert.InDelta(t, 10, answered.Load(), 2)
	stranger := newVisitor(t, o.Owner)
	// Time earns another guess, which a slow run must first use up.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, http.StatusTooManyRequests, stranger.get("/signin/AGUESS").status)
		assert.Equal(t, http.StatusTooManyRequests, stranger.get("/metrics", "Authorization", "Bearer "+ownerPassword).status)
	}, patience, checkEvery)
	assert.Contains(t, owner.get("/").text, "Inbox", "a visit goes on")
	o.signIn(shop.SignIn)
}
