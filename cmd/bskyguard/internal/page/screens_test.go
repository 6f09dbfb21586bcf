package page_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func (s *shop) send(items ...batchctx.Item) string {
	r, _ := s.client().Send(s.t.Context(), items...) // The tests look at its state.
	require.NotEmpty(s.t, r.Batch)
	return r.Batch
}

func TestPauseIsOnEveryScreenAndStopsTheAgent(t *testing.T) {
	s := newShop(t)
	for _, path := range []string{"/", "/outbox", "/history", "/report", "/people", "/undo", "/missing"} {
		paused := s.get(path).press("Pause")
		assert.Equal(t, path, paused.address)
		assert.Contains(t, paused.text, "Paused. Nothing goes out.")
		_, err := s.client().Send(t.Context(), batchctx.Post("Hello."))
		require.ErrorIs(t, err, guardedxrpc.ErrPaused)
		assert.NotContains(t, paused.press("Unpause").text, "Nothing goes out")
	}
	old := s.get("/?account=shop.test").press("Pause")
	assert.Contains(t, old.text, "Paused. Nothing goes out.", "the only account is not paused by itself")
	old.press("Unpause").press("Pause")
	assert.Contains(t, old.press("Unpause").text, "Nothing goes out", "an old screen does not end a later pause")
	assert.Empty(t, s.posted())
}

func TestUndoDeletesOnlyWhatItShowed(t *testing.T) {
	s := newShop(t)
	s.send(batchctx.Post("Regretted."))
	s.send(batchctx.Message(s.reader.Message(s.account, "Hi.").ConvoID, "A message."))
	list := s.get("/history").follow("Undo").press("The last hour")
	assert.Regexp(t, `Will be deleted.*Regretted.*Left alone.*cannot be taken back`, list.text)
	s.send(batchctx.Post("Written since."))
	require.Len(t, s.posted(), 2)
	assert.Contains(t, list.press("Delete 1 record").text, "Deleted: 1 record")
	assert.Contains(t, list.press("Delete 1 record").text, "Nothing to delete")
	assert.Equal(t, []string{"Written since."}, s.posted())
	assert.Contains(t, s.get(list.address).text, "It had been deleted already", "Back shows how it stands")

	history := s.get("/history")
	assert.Regexp(t, `^Deleted`, history.card("Regretted.").text)
	assert.NotContains(t, history.card("Regretted.").text, "View on Bluesky")
	assert.Equal(t, 3, strings.Count(history.html, `class="outcome"`), "an undo has no rows of its own")

	history.card("Written since.").follow("Delete this post").press("Delete 1 record")
	assert.Empty(t, s.posted())
}

func TestHistoryIsFilteredAndPaged(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.ledger.MarkBot(t.Context(), s.reader.DID, "too quick"))
	s.send(s.reply("Beep.", "To a bot."))
	s.pds.Inject("com.atproto.repo.applyWrites", mockpds.Fail(400, "InvalidRequest"))
	s.send(batchctx.Post("Turned down."))
	for n := range 30 {
		s.send(batchctx.Post(fmt.Sprintf("Number %d.", n)))
	}
	numbers := regexp.MustCompile(`Number \d+`)
	for _, filter := range []string{"All", "Sent"} {
		newest := s.get("/history").follow(filter)
		assert.Len(t, numbers.FindAllString(newest.text, -1), 25)
		assert.Equal(t, []string{"Number 4", "Number 3", "Number 2", "Number 1", "Number 0"}, numbers.FindAllString(newest.follow("Older").text, -1))
	}
	assert.Regexp(t, `To a bot.*@reader.test.*your list of bots`, s.get("/history").follow("Refused").text)
	failed := s.get("/history").follow("Failed").text
	assert.Regexp(t, `Turned down.*The server turned it down`, failed)
	assert.NotRegexp(t, numbers, failed)
	for _, path := range []string{"/history?state=lost", "/history?before=nothing", "/batch/nothing"} {
		assert.Equal(t, http.StatusNotFound, s.get(path).status, path)
	}

	report := s.get("/report").text
	for _, shown := range []string{"30sent 0deleted 1refused", "1 to 30 characters: 30 sent, 2 not sent", "of 35,000", "Known bot", "Waits for youNothing"} {
		assert.Contains(t, report, shown)
	}
	latest, err := s.ledger.Report(t.Context(), ledgerfile.ReportOptions{Latest: 31})
	require.NoError(t, err)
	assert.Equal(t, []int{31, 0}, []int{latest.Total.Items, latest.Total.States[ledgerfile.Refused]})

	metrics := s.get("/metrics").html
	for _, line := range []string{`items{state="sent"} 30`, `items{state="failed"} 1`, `refusals_total{guard="known bot"} 1`, `points_spent{window="hour"} 9`, "login_up 1"} {
		assert.Contains(t, metrics, "\nbskyguard_"+line)
	}
}

func TestAnUnknownItemIsResolved(t *testing.T) {
	s := newShop(t)
	s.ledger.SetClock(func() time.Time { return time.Now().Add(-time.Minute) })
	s.pds.Inject("com.atproto.repo.applyWrites", mockpds.Drop())
	batch := s.send(batchctx.Post("Lost on the way."))
	unknown := s.get("/").follow("Look, and resolve it")
	assert.Contains(t, unknown.text, "Lost on the way.")
	unknown.press("It is not there", "reason", "not on the profile")
	assert.Contains(t, unknown.press("It is there").text, stale)
	assert.Equal(t, ledgerfile.Failed, s.item(batch, 0).State)
	assert.Contains(t, s.item(batch, 0).Reason, "not on the profile")
}

func TestPeopleAreAddedFoundAndRemoved(t *testing.T) {
	s := newShop(t)
	s.pds.Account("bot.test")
	wrong := s.get("/people").press("Add", "account", "nobody.test", "reason", "kept")
	assert.Contains(t, wrong.text, "No account has the handle nobody.test")
	assert.Contains(t, wrong.html, `value="kept"`)
	people := wrong.press("Add", "account", " @Bot.Test ").press("Add", "account", "https://bsky.app/profile/reader.test", "list", "optout")
	assert.Equal(t, ledgerfile.Refused, s.item(s.send(s.reply("Hi.", "Hello.")), 0).State)

	found := people.press("Search", "q", "READ")
	assert.NotContains(t, found.text, "bot.test")
	assert.Contains(t, found.press("Remove @reader.test").text, "Bots · 1 Opted out · 0")
	s.send(s.reply("Hi again.", "Welcome back."))
	assert.Equal(t, []string{"Welcome back."}, s.posted())
}

func TestAnOptOutIsFoundUnderManyBots(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.ledger.OptOut(t.Context(), s.reader.DID, "asked"))
	s.ledger.SetClock(func() time.Time { return time.Now().Add(time.Second) })
	for n := range 30 {
		require.NoError(t, s.ledger.MarkBot(t.Context(), s.pds.Account(fmt.Sprintf("bot%d.test", n)).DID, "imported"))
	}
	people := s.get("/people")
	assert.NotContains(t, people.text, "@reader.test")
	for _, link := range []string{"Older", "Opted out"} {
		shown := people.follow(link).text
		assert.Contains(t, shown, "@reader.test", link)
		assert.NotContains(t, shown, "Imported", link)
	}
}

func TestTheNoticesAboutPeopleAreTrue(t *testing.T) {
	s := newShop(t)
	add := func(list, account, reason string) string {
		return s.get("/people").press("Add", "account", account, "list", list, "reason", reason).text
	}
	assert.Contains(t, add("bot", "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa", ""), "No account has the DID")
	assert.Contains(t, add("optout", "reader.test", "asked"), "@reader.test is opted out.")
	assert.Regexp(t, `Opted out · 1.*Asked Opted out`, add("optout", "reader.test", ""), "the reason is kept")
	assert.Regexp(t, `Opted out · 1.*Asked twice`, add("optout", "reader.test", "asked twice"))
	add("bot", s.reader.DID.String(), "too quick")
	assert.Contains(t, s.get("/people?q=quick").press("Remove").text, "@reader.test is no longer marked as a bot, but is still opted out")

	lifted := s.get("/people").press("Remove")
	assert.Contains(t, lifted.text, "@reader.test is no longer opted out, and may be reached again.")
	assert.Regexp(t, `Opted out · 1.*Asked twice`, lifted.press("Put back").text)
	assert.Equal(t, ledgerfile.Refused, s.item(s.send(s.reply("Hi.", "Hello.")), 0).State)
}

func TestABotThatLabelsItselfIsListedAndCanBeAllowed(t *testing.T) {
	s := newShop(t)
	s.reader.LabelBot()
	s.pds.Account("unmet.test").LabelBot()
	s.send(s.reply("Beep.", "Hello."))
	refused := s.get("/history").text
	assert.Contains(t, refused, "@reader.test")
	assert.NotRegexp(t, `did:|at://|AllowBot`, refused)

	assert.Contains(t, s.get("/people").press("Search", "q", "unmet.test").text, "Allow @unmet.test")
	assert.Contains(t, s.get("/people").press("Search", "q", "read").press("Allow @reader.test").text, "may be reached again")
	s.send(s.reply("Beep again.", "Welcome."))
	assert.Equal(t, []string{"Welcome."}, s.posted())
	assert.Contains(t, s.get("/people").text, "Nobody is listed")
}

func TestThePageFollowsThePolicyFile(t *testing.T) {
	s := prepareShop(t)
	s.machine.env["AGENT_PASSWORD"] = agentPassword
	file := filepath.Join(t.TempDir(), "policy.toml")
	save := func(text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0o600)) }
	save(`approval = "all"`)
	heard := listen(t, s.machine)
	s.start("--addr", ":0", "--policy", file)

	save(`approvals = "none"`)
	report := s.await("/report", "approvals").text
	assert.Regexp(t, `the previous policy still applies.*Waits for youEvery write`, report)
	awaitNews(t, heard, "The policy file has a mistake")
	save("[guards.loop]\nmax = 2")
	report = s.await("/report", "Waits for youNothing").text
	assert.NotContains(t, report, "has a mistake")
	assert.Contains(t, report, "more than 2 answers to one person")
}
