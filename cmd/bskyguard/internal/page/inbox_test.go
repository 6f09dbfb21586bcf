package page_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const stale = "nothing was done"

func (s *shop) awaitPosted(texts ...string) {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) { assert.ElementsMatch(t, texts, s.posted()) }, patience, checkEvery)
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
	s.await("/history", "View on Bluesky")
	after := laptop.press("Reject this draft", "reason", "too late")
	assert.Contains(t, after.text, stale)
	assert.Equal(t, s.item(batch, 0).Link(), attribute(after.find("a", "View on Bluesky"), "href"))
	late := editor.press("Save and send", "text", "At ten.")
	assert.Contains(t, late.text, stale)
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
	assert.Contains(t, s.get("/").press("Reject all 2", "reason", "off topic").text, "Nothing in this batch waits")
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
	s.await("/history?state=refused", "asked to be left alone")
	assert.Empty(t, s.posted())
}

func TestARefusedEditKeepsWhatWasTyped(t *testing.T) {
	s := newShop(t)
	batch := s.draft(s.reply("When?", "At nine."))
	long := "</textarea>" + strings.Repeat("x", 300)
	refused := s.get("/").follow("Edit").press("Save and send", "text", long)
	assert.Contains(t, refused.text, "was not saved")
	assert.Equal(t, long, textOf(refused.find("textarea", "")))
	assert.Contains(t, refused.text, "311 characters")
	assert.Equal(t, refused.text, s.get(refused.address).text, "Back and Reload show it again")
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

func TestASelectionIsDecidedAtOnce(t *testing.T) {
	s := newShop(t)
	var texts, batches []string
	for n := range 28 {
		texts = append(texts, fmt.Sprintf("Number %d.", n))
		batches = append(batches, s.draft(batchctx.Post(texts[n])))
	}
	selected := s.get("/").follow("Select all")
	require.NoError(t, s.ledger.Reject(t.Context(), batches[0], "terminal", "no"))
	unseen := s.draft(batchctx.Post("It came later."))
	assert.Contains(t, selected.press("Approve selected").text, "Approved 27 drafts. Nothing was done about 1")
	s.awaitPosted(texts[1:]...)

	s.draft(batchctx.Post("So did this."))
	assert.Contains(t, s.get("/").follow("Select all").press("Reject selected", "reason", "enough").text, "Rejected 2 drafts.")
	assert.Contains(t, s.item(unseen, 0).Reason, "enough")
}

func TestADecidedDraftKeepsItsPlace(t *testing.T) {
	s := newShop(t)
	for _, text := range []string{"First.", "Second.", "Third.", "Fourth."} {
		s.draft(batchctx.Post(text))
	}
	inbox := s.get("/").card("Second.").press("Approve").card("Third.").press("Reject this draft", "reason", "dull")
	inbox = inbox.card("First.").follow("Edit").press("Save and send", "text", "Edited.")
	s.awaitPosted("Second.", "Edited.")
	inbox = s.await(inbox.address, "View on Bluesky")
	assert.Regexp(t, `Edited\..*Second\..*View on Bluesky.*Third\..*By the owner: dull.*Fourth\.`, inbox.text)
	assert.NotContains(t, s.get("/").text, "Second.")
}

func TestAThreadStaysInViewAndSaysWhatElseWasStopped(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Thread("", "One.", "Two.", "Three.", "Four.")...)
	s.get("/").press("Approve")
	s.awaitPosted("One.")
	inbox := s.await("/", "View on Bluesky")
	assert.Regexp(t, `Sent Part 1 of 4.*One\..*Part 2 of 4.*That also stops the 2 parts after it`, inbox.text)
	after := inbox.press("Reject this draft", "reason", "enough")
	for _, later := range []string{"Three.", "Four."} {
		assert.Contains(t, after.card(later).text, "It follows a draft that is rejected, so it is stopped too.")
	}
}

func TestAnEditKeepsLinksAndSaysWhatWouldDropThem(t *testing.T) {
	s := newShop(t)
	link := object{"index": object{"byteStart": 8, "byteEnd": 18}, "features": []object{{"$type": "app.bsky.richtext.facet#link", "uri": "https://shop.test/prices"}}}
	s.draft(record(object{"text": "See our price list", "facets": []object{link}}))
	editor := s.get("/").follow("Edit")
	assert.Contains(t, editor.text, "“price list” links to https://shop.test/prices. If you change those words")
	editor.press("Save and send", "text", "Do see our price list!")
	s.awaitPosted("Do see our price list!")
	var stored bsky.FeedPost
	require.NoError(t, json.Unmarshal(s.account.Posts()[0].Value, &stored))
	require.Len(t, stored.Facets, 1)
	assert.Equal(t, "price list", stored.Text[stored.Facets[0].Index.ByteStart:stored.Facets[0].Index.ByteEnd])
	assert.Equal(t, "https://shop.test/prices", stored.Facets[0].Features[0].RichtextFacet_Link.Uri)
	assert.Contains(t, s.get(editor.address).text, "Replaced with an edit", "Back leads to how it stands")
}

func TestALongInboxIsPaged(t *testing.T) {
	s := newShop(t)
	for n := range 43 {
		s.draft(batchctx.Post(fmt.Sprintf("Number %d.", n)))
	}
	later := s.get("/").follow("3 later drafts")
	assert.NotContains(t, later.text, "Number 39.")
	later.press("Approve")
	s.awaitPosted("Number 40.")
}
