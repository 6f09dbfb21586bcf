package main_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// An office is a home folder in which two accounts were set up, with the recommended
// policy. No variable describes an account.
type office struct {
	*testing.T
	hosts       testbed.Hosts
	shop, cafe  tenant
	appPassword func(*testbed.Account) string
}

// A tenant is an account, with what setup printed of it.
type tenant struct {
	*testbed.Account
	handle, policy string
}

func clearVariables(t *testing.T) {
	for _, name := range variables {
		t.Setenv(name, "")
	}
	t.Setenv("BSKYGUARD_HOME", filepath.Join(t.TempDir(), "home"))
}

// eachOffice runs test on the mock, and on the reference network with an account on each PDS.
func eachOffice(t *testing.T, test func(o office)) {
	t.Run("mock", func(t *testing.T) {
		pds := mockpds.New(t)
		hosts := testbed.Hosts{Home: pds.URL(), Away: pds.URL()}
		test(newOffice(t, hosts, func(a *testbed.Account) string { return pds.Account(a.Auth.Handle).PasswordWithoutDMs() }))
	})
	t.Run("reference", func(t *testing.T) {
		test(newOffice(t, testbed.NeedReference(t), func(a *testbed.Account) string {
			made, err := atproto.ServerCreateAppPassword(t.Context(), a.Client(), &atproto.ServerCreateAppPassword_Input{Name: "bskyguard"})
			require.NoError(t, err)
			return made.Password
		}))
	})
}

func newOffice(t *testing.T, hosts testbed.Hosts, appPassword func(*testbed.Account) string) office {
	clearVariables(t)
	o := office{T: t, hosts: hosts, appPassword: appPassword}
	setUp := func(name, host string) tenant {
		account, err := testbed.SignUp(t.Context(), host, name)
		require.NoError(t, err)
		t.Setenv("BSKYGUARD_PASSWORD", appPassword(account))
		defer t.Setenv("BSKYGUARD_PASSWORD", "")
		var out map[string]string
		o.decode(&out, 0, "", "setup", account.Auth.Handle, "--host", host)
		require.Len(t, out, 4)
		require.Equal(t, account.Auth.Did, out["did"])
		require.NotEmpty(t, out["agentPassword"])
		require.Regexp(t, `^/signin/\w+$`, out["signIn"])
		return tenant{account, account.Auth.Handle, out["policy"]}
	}
	o.shop, o.cafe = setUp("shop", hosts.Home), setUp("cafe", hosts.Away)
	return o
}

// run requires an exit code, and returns the standard output and then the standard error.
func (o office) run(code int, stdin string, args ...string) string {
	o.Helper()
	var stdout, stderr strings.Builder
	got := command.Run(o.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	require.Equal(o, code, got, "%v: %s%s", args, &stdout, &stderr)
	return stdout.String() + stderr.String()
}

func (o office) decode(into any, code int, stdin string, args ...string) {
	o.Helper()
	require.NoError(o, json.NewDecoder(strings.NewReader(o.run(code, stdin, append(args, "--json")...))).Decode(into))
}

// draft returns the batch of a post that waits.
func (o office) draft(a tenant, text string) string {
	var r struct{ Batch string }
	o.decode(&r, 4, fmt.Sprintf(`{"kind":"post","text":%q}`, text), "send", "--account", a.handle, "-")
	return r.Batch
}

func (o office) stored(a tenant) (texts []string) {
	records, err := a.Records(o.Context(), "app.bsky.feed.post")
	require.NoError(o, err)
	for _, r := range records {
		var post struct{ Text string }
		require.NoError(o, json.Unmarshal(r.Value, &post))
		texts = append(texts, post.Text)
	}
	return texts
}

func (o office) writePolicy(a tenant, policy string) {
	require.NoError(o, os.WriteFile(a.policy, []byte(policy), 0o600))
}

func TestTheOwnersCommandsCoverEveryAccount(t *testing.T) {
	eachOffice(t, func(o office) {
		o.run(0, "", "pause", "--account", o.shop.handle, "--reason", "not open yet")
		o.run(0, "", "unpause", "--account", o.shop.handle)
		tea, coffee := o.draft(o.shop, "Tea."), o.draft(o.cafe, "Coffee.")
		o.run(0, "a\na\n", "review")

		paused := o.run(0, "", "pause", "--account", o.shop.handle, "--reason", "checking")
		assert.Contains(o, paused, "bskyguard reject "+tea)
		assert.NotContains(o, paused, coffee)
		assert.Contains(o, o.run(5, "", "resume", "--all"), "bskyguard unpause --account @"+o.shop.handle)
		assert.Empty(o, o.stored(o.shop))
		assert.Equal(o, []string{"Coffee."}, o.stored(o.cafe))
		o.run(0, "", "unpause", "--account", o.shop.handle)
		o.run(0, "", "resume", "--all")
		assert.Equal(o, []string{"Tea."}, o.stored(o.shop))
		o.run(0, "", "settle")

		o.run(0, "", "audit")
		byHand, err := o.cafe.Post(o.Context(), "Cake, by hand.", nil)
		require.NoError(o, err)
		var audited struct{ Outside, Gone []struct{ URI string } }
		o.decode(&audited, 3, "", "audit")
		assert.Equal(o, []struct{ URI string }{{byHand.Uri}}, audited.Outside)
		assert.Empty(o, audited.Gone)
		o.run(0, "", "audit", "--account", o.shop.handle)
		assert.Contains(o, o.run(0, "", "log"), "written outside, from @"+o.cafe.handle)

		found := o.run(0, "", "log", "--search", "coffee")
		assert.Contains(o, found, "from @"+o.cafe.handle)
		o.run(2, "", "undo", "--since", "1h", "--yes")
		o.run(0, "", "undo", regexp.MustCompile(`https://\S+`).FindString(found), "--yes")
		assert.Equal(o, []string{"Cake, by hand."}, o.stored(o.cafe))
		assert.Equal(o, []string{"Tea."}, o.stored(o.shop))
	})
}

func TestAMistypedDirectoryStopsLoginsButNotPause(t *testing.T) {
	eachOffice(t, func(o office) {
		tea := o.draft(o.shop, "Tea.")
		o.run(0, "", "approve", tea)
		o.Setenv("BSKYGUARD_PLC", "ftp://127.0.0.1/plc")

		const cause = "$BSKYGUARD_PLC must be a server's URL"
		assert.Contains(o, o.run(2, "", "resume", "--all"), cause)
		assert.Contains(o, o.run(2, "", "setup", o.shop.handle, "--host", o.shop.Host), cause)
		o.run(0, "", "pause", "--account", o.shop.handle, "--reason", "checking")

		o.Setenv("BSKYGUARD_PLC", "")
		o.run(5, "", "resume", "--all")
		assert.Empty(o, o.stored(o.shop))
	})
}

func TestUpkeepKeepsToTheAccountThatIsNamed(t *testing.T) {
	eachOffice(t, func(o office) {
		question, err := o.cafe.Post(o.Context(), "Who bakes?", nil)
		require.NoError(o, err)
		require.NoError(o, o.hosts.Indexed(o.Context()))
		batches := map[tenant]string{}
		for a, text := range map[tenant]string{o.shop: "The shop bakes all of its bread.", o.cafe: "The cafe buys all of its bread."} {
			var r struct{ Batch string }
			o.decode(&r, 4, fmt.Sprintf(`{"kind":"reply","parent":%q,"text":%q}`, question.Uri, text), "send", "--account", a.handle, "-")
			o.run(0, "", "approve", r.Batch)
			o.run(0, "", "skip", question.Uri, "--reason", "left by "+a.handle, "--account", a.handle)
			batches[a] = r.Batch
		}
		entries := o.run(0, "", "export", "--entries", "--account", o.shop.handle)
		assert.Regexp(o, `(?s)"seal".*The shop bakes.*"approve".*"skip"`, entries)
		assert.NotContains(o, entries, batches[o.cafe])
		assert.NotContains(o, entries, "left by "+o.cafe.handle)

		assert.Contains(o, o.run(0, "", "erase", o.cafe.Auth.Did, "--yes", "--account", o.shop.handle), "Erased 1 text")
		entries = o.run(0, "", "export", "--entries")
		assert.NotContains(o, entries, "The shop bakes")
		assert.NotContains(o, entries, "left by "+o.shop.handle)
		assert.Contains(o, entries, "left by "+o.cafe.handle)
		o.run(0, "", "resume", "--all")
		assert.Empty(o, o.stored(o.shop))
		assert.Contains(o, o.stored(o.cafe), "The cafe buys all of its bread.")

		o.run(0, "", "repair", "--account", o.shop.handle)
		backup := filepath.Join(o.TempDir(), "backup.db")
		assert.Contains(o, o.run(2, "", "copy", filepath.Join(os.Getenv("BSKYGUARD_HOME"), "ledger.jsonl"), backup, "--account", o.shop.handle), "every account")
		assert.NoFileExists(o, backup)
	})
}

func TestAnAuditGoesBackToSetup(t *testing.T) {
	eachOffice(t, func(o office) {
		byHand, err := o.shop.Post(o.Context(), "The bot never came through the gateway.", nil)
		require.NoError(o, err)
		o.draft(o.cafe, "This is the first entry.")
		assert.Contains(o, o.run(3, "", "audit", "--json"), byHand.Uri)
	})
}

func TestAnAccountThatJoinsALedgerIsAuditedFromItsOwnSetup(t *testing.T) {
	eachOffice(t, func(o office) {
		o.draft(o.cafe, "This is the first entry.")
		join := func(name string, code int, before func(*testbed.Account)) {
			account, err := testbed.SignUp(o.Context(), o.shop.Client().Host, name)
			require.NoError(o, err)
			_, err = account.Post(o.Context(), "From before its setup.", nil)
			require.NoError(o, err)
			before(account)
			o.Setenv("BSKYGUARD_PASSWORD", o.appPassword(account))
			o.run(0, "", "setup", account.Auth.Handle, "--host", account.Client().Host)
			o.Setenv("BSKYGUARD_PASSWORD", "")
			o.run(code, "", "audit", "--account", account.Auth.Handle)
		}
		join("new", 0, func(*testbed.Account) {})
		join("known", 3, func(a *testbed.Account) {
			path, err := ledgerfile.DefaultPath()
			require.NoError(o, err)
			ledger, err := ledgerfile.Open(path)
			require.NoError(o, err)
			defer ledger.Close()
			_, err = guardedxrpc.New(a.Client(), guardedxrpc.WithLedger(ledger)).Send(o.Context(), batchctx.Post("Through the library."))
			require.NoError(o, err)
		})
	})
}

func TestANewRuleHoldsForADraftThatWasSentWithAFlag(t *testing.T) {
	eachOffice(t, func(o office) {
		var r struct{ Batch string }
		o.decode(&r, 4, `{"kind":"post","text":"A refund."}`, "send", "--account", o.shop.handle, "--expiry", "2h", "-")
		o.writePolicy(o.shop, "[[rule]]\nname = 'money'\nwords = ['refund']\nthen = 'refuse'\n")
		o.run(0, "", "approve", r.Batch)
		assert.Contains(o, o.run(3, "", "resume", r.Batch), "rule money")
		assert.Empty(o, o.stored(o.shop))
	})
}

func TestAnItemThatTheBatchLacksIsABadArgument(t *testing.T) {
	eachOffice(t, func(o office) {
		batch := o.draft(o.shop, "The only item.")
		for _, args := range []string{"approve", "reject --reason no", "resolve --as sent --reason seen", "edit --text Mine.", "undo --yes"} {
			assert.Contains(o, o.run(2, "", append(strings.Fields(args), batch, "2")...), "no item 2")
		}
	})
}

func TestCheckPromisesNothingThatItCouldNotJudge(t *testing.T) {
	eachOffice(t, func(o office) {
		o.writePolicy(o.shop, "[[rule]]\nname = 'vip'\nto = ['nobodyhere.test']\nthen = 'ask'\n")
		parent, err := o.shop.Post(o.Context(), "Who knows?", nil)
		require.NoError(o, err)
		plan := fmt.Sprintf(`{"kind":"reply","parent":%q,"text":"Ask @%s."}`, parent.Uri, o.cafe.handle)
		assert.Contains(o, o.run(5, plan, "check", "--account", o.shop.handle, "-"), "1. reply (line 1): cannot be judged now")
		assert.Contains(o, o.run(0, plan, "check", "--offline", "--account", o.shop.handle, "-"), "1. reply (line 1): would send")
	})
}

func TestSearchReadsTagsAndOtherRecords(t *testing.T) {
	eachOffice(t, func(o office) {
		for word, row := range map[string]string{
			"sourdough": `{"kind":"record","collection":"app.bsky.feed.post","record":{"text":"Fresh today.","tags":["sourdough"],"createdAt":"2026-01-02T03:04:05Z"}}`,
			"bakery":    `{"kind":"put","collection":"app.bsky.actor.profile","rkey":"self","record":{"description":"A small bakery."}}`,
		} {
			var r struct{ Batch string }
			o.decode(&r, 4, row, "send", "--account", o.shop.handle, "-")
			assert.Contains(o, o.run(0, "", "log", "--search", word), r.Batch)
			assert.NotContains(o, o.run(0, "", "log", "--search", "app.bsky"), r.Batch)
		}
	})
}

func TestSearchNeedsNoVowelMarksAndTakesAProfileLink(t *testing.T) {
	eachOffice(t, func(o office) {
		require.NoError(o, o.hosts.Indexed(o.Context())) // The guards look up whom it mentions.
		batch := o.draft(o.shop, "خُبْز לֶחֶם パン रोटी, says @"+o.cafe.handle)
		for _, words := range []string{"خبز", "خبـــز", "לחם", "रोटी", "https://bsky.app/profile/" + o.cafe.Auth.Did} {
			assert.Contains(o, o.run(0, "", "log", "--search", words), batch, words)
		}
		assert.NotContains(o, o.run(0, "", "log", "--search", "ハン"), batch)
	})
}

// A handle would be looked up in the DNS, so package session tests that step with a resolver of its own.
func TestSetupFindsTheServerInTheDirectory(t *testing.T) {
	clearVariables(t)
	o, pds := office{T: t}, mockpds.New(t)
	shop := pds.Account("shop.test")
	require.Equal(t, "plc", shop.DID.Method())
	directory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/"+shop.DID.String() {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"id":%q,"alsoKnownAs":["at://shop.test"],"service":[{"id":"#atproto_pds","type":"AtprotoPersonalDataServer","serviceEndpoint":%q}]}`,
			shop.DID, pds.URL())
	}))
	defer directory.Close()
	t.Setenv("BSKYGUARD_PLC", directory.URL)
	t.Setenv("BSKYGUARD_PASSWORD", shop.PasswordWithoutDMs())

	assert.Contains(t, o.run(2, "", "setup", "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa", "--json"), "check the spelling")
	assert.NoDirExists(t, os.Getenv("BSKYGUARD_HOME"))
	o.run(0, "", "setup", shop.DID.String(), "--json")
	assert.Regexp(t, `shop\.test +\S+ +`+pds.URL(), o.run(0, "", "accounts", "list"))
	o.run(0, "", "approve", o.draft(tenant{handle: shop.Handle}, "Found."))
	o.run(0, "", "resume", "--all")
	assert.Len(t, shop.Posts(), 1)
}

func TestAnAccountsPolicyOfTodayHoldsForItsWaitingDrafts(t *testing.T) {
	eachOffice(t, func(o office) {
		tea, scones := o.draft(o.shop, "Tea."), o.draft(o.shop, "Scones.")
		nineOClock := time.Now().AddDate(0, 0, 7).Format(time.DateOnly) + "T09:00"
		assert.Contains(o, o.run(2, "", "approve", scones, "--at", nineOClock), "no timezone")

		o.writePolicy(o.shop, "approval = 'all'\ntimezone = 'Asia/Tokyo'\n[[rule]]\nname = 'no tea'\nwords = ['tea']\nthen = 'refuse'")
		assert.Contains(o, o.run(0, "", "approve", scones, "--at", nineOClock), "T00:00:00Z")
		o.run(0, "", "approve", tea)
		assert.Contains(o, o.run(3, "", "resume", "--all"), "no tea")
		assert.Empty(o, o.stored(o.shop))

		o.run(0, "", "approve", scones, "--at", "now")
		o.writePolicy(o.shop, "approvals = 'all'")
		o.run(2, "", "resume", "--all")
		assert.Empty(o, o.stored(o.shop))
		o.writePolicy(o.shop, "approval = 'all'")
		o.run(0, "", "resume", "--all")
		assert.Equal(o, []string{"Scones."}, o.stored(o.shop))
	})
}

func TestReviewSaysWhatHeldADraftAndSendsForEachAccount(t *testing.T) {
	eachOffice(t, func(o office) {
		o.draft(o.shop, "You will get a REFUND.")
		o.draft(o.cafe, "Cofee.")
		o.run(2, "", "review", "--without", "debris")
		shown := o.run(0, "a\ne\nCoffee.\n", "review", "--send", "--by", "Ann")
		assert.Regexp(o, `(?s)by @`+o.shop.handle+`.*marked "REFUND"\n   held by rule money: .*by @`+o.cafe.handle, shown)
		assert.Equal(o, []string{"You will get a REFUND."}, o.stored(o.shop))
		assert.Equal(o, []string{"Coffee."}, o.stored(o.cafe))
		assert.Equal(o, 2, strings.Count(o.run(0, "", "log"), "(approved by Ann)"))
	})
}

func TestAnUndoStopsWhatHasYetToGoForItsAccountAlone(t *testing.T) {
	eachOffice(t, func(o office) {
		tea, scones, jam := o.draft(o.shop, "Tea."), o.draft(o.shop, "Scones."), o.draft(o.shop, "Jam.")
		for _, batch := range []string{tea, scones, o.draft(o.cafe, "Coffee.")} {
			o.run(0, "", "approve", batch)
		}
		listed := o.run(0, "", "undo", "--since", "1h", "--account", o.shop.handle, "--dry-run")
		assert.Regexp(o, "To stop: .*Tea.\nTo stop: .*Scones.\nNothing to delete", listed)
		o.run(0, "n\n", "undo", tea)
		assert.NotContains(o, o.run(0, "y\n", "undo", tea), "Scones.")
		assert.Contains(o, o.run(0, "", "status", tea), "stopped by an undo")
		assert.Contains(o, o.run(0, "", "undo", "--since", "1h", "--account", o.shop.handle, "--yes", "--json"),
			`"drafts":{"`+scones+`":[0]}`)

		o.run(0, "", "approve", jam)
		o.run(0, "", "resume", "--all")
		assert.Equal(o, []string{"Jam."}, o.stored(o.shop))
		assert.Equal(o, []string{"Coffee."}, o.stored(o.cafe))
	})
}

func TestAnUndoOfABatchStopsTheEditOfIt(t *testing.T) {
	eachOffice(t, func(o office) {
		batch := o.draft(o.shop, "Tea.")
		o.run(0, "", "edit", batch, "1", "--text", "Green tea.")
		assert.Regexp(o, `(?s)To stop: .*Green tea.*Stopped 1 draft`, o.run(0, "", "undo", batch, "--yes"))
		o.run(0, "", "resume", "--all")
		assert.Empty(o, o.stored(o.shop))
	})
}

func TestReviewersAreListedWithoutTheirSecrets(t *testing.T) {
	clearVariables(t)
	o := office{T: t}
	var added map[string]string
	o.decode(&added, 0, "", "reviewers", "add", "Ann")
	assert.Regexp(t, `^/signin/\w+$`, added["signIn"])
	o.run(0, "", "reviewers", "add", " Bo  Li ")
	o.run(2, "", "reviewers", "add", "Ann\u202e")
	o.run(2, "", "reviewers", "remove", "Nobody")
	o.run(0, "", "reviewers", "remove", "ANN")
	assert.Regexp(t, `^\[{"name":"Bo Li","added":"[^"]+"}\]\n$`, o.run(0, "", "reviewers", "list", "--json"))
}

func TestMCPReloadsThePolicyWhenItIsSaved(t *testing.T) {
	eachOffice(t, func(o office) {
		stdin, requests := io.Pipe()
		answers, stdout := io.Pipe()
		logged, stderr := io.Pipe()
		code := make(chan int, 1)
		go func() {
			defer stdout.Close()
			defer stderr.Close()
			code <- command.Run(o.Context(), []string{"mcp", "--account", o.shop.handle}, stdin, stdout, stderr)
		}()
		reloaded := make(chan bool)
		go func() {
			defer close(reloaded)
			for lines := bufio.NewScanner(logged); lines.Scan(); {
				if strings.Contains(lines.Text(), "policy reloaded") {
					reloaded <- true
				}
			}
		}()
		lines := bufio.NewReader(answers)
		call := func(method, params string) string {
			_, err := fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":%q,"method":%q,"params":%s}`+"\n", params, method, params)
			require.NoError(o, err)
			answer, err := lines.ReadString('\n')
			require.NoError(o, err)
			return answer
		}
		post := func(text string) string {
			return call("tools/call", fmt.Sprintf(`{"name":"send","arguments":{"items":[{"kind":"post","text":%q}]}}`, text))
		}

		call("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
		assert.Contains(o, post("Before."), "awaiting_approval")
		o.writePolicy(o.shop, "approval = 'none'")
		require.True(o, <-reloaded)
		post("After.")
		require.NoError(o, requests.Close())
		assert.Zero(o, <-code)
		assert.Equal(o, []string{"After."}, o.stored(o.shop))
	})
}

func TestTheDemoShowsEveryVerdict(t *testing.T) {
	clearVariables(t)
	var demo struct{ Ledger string }
	require.NoError(t, json.Unmarshal([]byte(firstLine(t, "serve", "--demo", "--json")), &demo))
	var batches []struct {
		Items []struct {
			State        ledgerfile.State
			Rule, Reason string
		}
	}
	office{T: t}.decode(&batches, 0, "", "log", "--ledger", demo.Ledger)
	said := map[ledgerfile.State]string{}
	for _, b := range batches {
		for _, it := range b.Items {
			said[it.State] += it.Rule + it.Reason
		}
	}
	assert.Contains(t, said[ledgerfile.AwaitingApproval], "money")
	assert.Contains(t, said[ledgerfile.Scheduled], "opening times")
	assert.Contains(t, said[ledgerfile.Refused], "our shop only")
	assert.Contains(t, office{T: t}.run(0, "", "export", "--ledger", demo.Ledger), `"then":"send"`)
}
