package page_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const stale = "nothing was done"

func (s *shop) awaitPosted(texts ...string) {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) { assert.ElementsMatch(t, texts, s.posted()) }, 20*time.Second, 5*time.Millisecond)
}

func TestADraftIsShownWithAllThatAnApprovalBinds(t *testing.T) {
	s := newShop(t)
	bot := s.pds.Account("bot.test")
	require.NoError(t, s.ledger.MarkBot(t.Context(), bot.DID, "too quick"))
	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 4))))
	s.draft(s.reply("<b>Open</b> today?", "Great question! Ye\u200bs: https://example.com/hours <script>").
		WithImage(picture.Bytes(), `the "door"`).WithQuote(s.reader.Post("Quoted words.").URI))
	s.draft(batchctx.Reply(bot.Post("Beep.").URI, "Stop.").AllowBot("to ask it to stop").WithCard("https://example.com/card", "Card title", ""))
	s.draft(batchctx.Message(s.reader.Message(s.account, "Private question.").ConvoID, "Private answer."))

	inbox := s.get("/")
	for _, shown := range []string{
		"3 drafts waiting", "@reader.test@shop.test <b>Open</b> today?", `Ye\u200bs`, "<script>", "1 invisible character",
		"Links to https://example.com/hours", `Alt the "door"`, "Quoted words.", "Stock opening", "Other lengths: 5, 15",
		"to ask it to stop", "@bot.test is marked as a bot", "Card title", "The card goes to https://example.com/card", "Private question.",
	} {
		assert.Contains(t, inbox.text, shown)
	}
	assert.NotContains(t, inbox.html, "<script>")
	assert.NotRegexp(t, `src="[^/]`, inbox.html, "nothing is loaded from another host")
	address := attribute(inbox.find("figure", "").FirstChild.NextSibling, "href")
	assert.Equal(t, "image/png", s.get(address).header.Get("Content-Type"))
	assert.Contains(t, newVisitor(t, s.Owner).get(address).address, "/signin")
}

func TestADraftIsDecidedOnce(t *testing.T) {
	s := newShop(t)
	batch := s.draft(s.reply("When?", "At nine."))
	phone, laptop := s.get("/"), newVisitor(t, s.Owner).signIn().get("/")
	editor := laptop.follow("Edit")

	var taps sync.WaitGroup
	for range 3 {
		taps.Go(func() { assert.Equal(t, http.StatusOK, phone.press("Approve").status) })
	}
	taps.Wait()
	s.awaitPosted("At nine.")
	after := laptop.press("Reject this draft", "reason", "too late")
	assert.Contains(t, after.text, stale)
	assert.Equal(t, s.item(batch, 0).Link(), attribute(after.find("a", "View on Bluesky"), "href"))
	late := editor.press("Save and send", "text", "At ten.")
	assert.Equal(t, http.StatusConflict, late.status)
	late.find("textarea", "At ten.")
	assert.Equal(t, []string{"At nine."}, s.posted())
}

func TestAnOldScreenCannotOverturnOrRenewAnApproval(t *testing.T) {
	s := newShop(t)
	s.agent = s.client(guardedxrpc.RequireApproval(), guardedxrpc.WithExpiry(time.Minute))
	s.ledger.SetClock(func() time.Time { return time.Now().Add(-time.Hour) })
	batch := s.draft(batchctx.Post("Open at nine."))
	old := s.get("/")
	require.NoError(t, s.ledger.Approve(t.Context(), batch, "terminal"))
	s.ledger.SetClock(nil)
	assert.Contains(t, old.press("Approve").text, stale)
	assert.Equal(t, ledgerfile.Expired, s.item(batch, 0).State)

	s.get("/").press("Pause")
	s.get("/batch/" + batch).press("Approve again")
	assert.Contains(t, old.press("Reject this draft", "reason", "no").text, stale)
	assert.Empty(t, s.posted())
	s.get("/").press("Unpause")
	s.awaitPosted("Open at nine.")
}

func TestAWholeBatchIsDecidedAtOnce(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Thread("", "One.", "Two.")...)
	rejected := s.draft(batchctx.Post("Three."), batchctx.Post("Four."))
	s.get("/").press("Approve all 2")
	s.awaitPosted("One.", "Two.")
	assert.Equal(t, http.StatusBadRequest, s.get("/").press("Reject all 2", "reason", " ").status)
	assert.Contains(t, s.get("/").press("Reject all 2", "reason", "off topic").text, "Nothing waits for you")
	assert.Contains(t, s.item(rejected, 1).Reason, "off topic")
}

func TestARejectionCanListTheAuthor(t *testing.T) {
	s := newShop(t)
	first, second := s.draft(s.reply("A?", "A.")), s.draft(s.reply("B?", "B."))
	s.draft(s.reply("C?", "C."))
	inbox := s.get("/").press("It is a bot").press("Opted out")
	assert.Equal(t, ledgerfile.Rejected, s.item(first, 0).State)
	assert.Equal(t, ledgerfile.Rejected, s.item(second, 0).State)
	assert.Contains(t, s.get("/people").text, "Bots · 1 Opted out · 1")
	assert.Contains(t, inbox.text, "@reader.test has opted out")
	inbox.press("Approve")
	require.Eventually(t, func() bool {
		return strings.Contains(s.get("/history?state=refused").text, "who asked to be left alone")
	}, 20*time.Second, 10*time.Millisecond)
	assert.Empty(t, s.posted())
}

func TestARefusedEditKeepsWhatWasTyped(t *testing.T) {
	s := newShop(t)
	batch := s.draft(s.reply("When?", "At nine."))
	long := "</textarea>" + strings.Repeat("x", 300)
	refused := s.get("/").follow("Edit").press("Save and send", "text", long)
	assert.Equal(t, http.StatusUnprocessableEntity, refused.status)
	assert.Equal(t, long, textOf(refused.find("textarea", "")))
	assert.Contains(t, refused.text, "311")
	assert.Equal(t, ledgerfile.AwaitingApproval, s.item(batch, 0).State)
	assert.Equal(t, http.StatusRequestEntityTooLarge, refused.press("Save and send", "text", strings.Repeat("x", 200_000)).status)

	for range 2 {
		assert.Equal(t, http.StatusOK, refused.press("Save and send", "text", "At ten,\r\nsharp.").status)
	}
	s.awaitPosted("At ten,\nsharp.")
}

type houseStyle struct{}

func (houseStyle) Name() string { return "house style" }

func (houseStyle) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	r.Pass(writes...)
	return r
}

func TestADraftUnderItsAgentsOwnGuardIsLeftToThatAgent(t *testing.T) {
	s := newShop(t)
	s.agent = s.client(guardedxrpc.RequireApproval(), guardedxrpc.WithGuard(houseStyle{}))
	batch := s.draft(batchctx.Post("Hello."))
	assert.Contains(t, s.get("/").press("Approve").text, `only the agent has the guard "house style"`)
	assert.Empty(t, s.posted())
	_, err := s.agent.Resume(t.Context(), batch)
	require.NoError(t, err)
	assert.Equal(t, []string{"Hello."}, s.posted())
}

func TestALongInboxIsPaged(t *testing.T) {
	s := newShop(t)
	for n := range 23 {
		s.draft(batchctx.Post(fmt.Sprintf("Number %d.", n)))
	}
	later := s.get("/").follow("3 later drafts")
	assert.NotContains(t, later.text, "Number 19.")
	later.press("Approve")
	s.awaitPosted("Number 20.")
}
