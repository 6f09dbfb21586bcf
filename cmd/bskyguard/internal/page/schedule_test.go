package page_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const houseRules = `
timezone = "Europe/London"

[guards.stock-opening]
mode = "ask"

[[rule]]
name = "money"
words = ["refund"]
then = "ask"

[[rule]]
name = "news"
words = ["news"]
then = "delay"
after = "3h"
`

// underRules gives the shop's agent houseRules for a policy.
func (s *shop) underRules() *shop {
	file := filepath.Join(s.t.TempDir(), "policy.toml")
	require.NoError(s.t, os.WriteFile(file, []byte(houseRules), 0o600))
	s.agent = s.client(guardedxrpc.WithPolicyFile(file))
	return s
}

// schedule returns the ID of a batch that waits for its time.
func (s *shop) schedule(items ...batchctx.Item) string {
	r, err := s.agent.Send(s.t.Context(), items...)
	require.ErrorIs(s.t, err, guardedxrpc.ErrScheduled)
	return r.Batch
}

func TestACardSaysWhatHeldItAndMarksTheWords(t *testing.T) {
	s := newShop(t).underRules()
	s.draft(batchctx.Post("A full REFUND for all.").WithReplies(batchctx.Mentioned, batchctx.Followers))
	s.draft(s.reply("Open?", "Great question! At nine."))
	s.draft(batchctx.Post("Half price?").Ask("is that <b>too</b> much?"))
	inbox := s.get("/")
	assert.Contains(t, inbox.text, "3 drafts waiting", "a gate is not a draft of its own")

	money := inbox.card("for all")
	assert.Contains(t, money.text, "Your rule “money” holds it, because it has “REFUND”.")
	assert.Contains(t, money.text, "Only people it mentions and your followers can reply to it.")
	assert.Equal(t, "REFUND", textOf(money.find("u", "")))
	assert.Contains(t, inbox.card("At nine").text, "Stock opening:")
	assert.Contains(t, inbox.card("Half price").text, "The agent asks you: is that <b>too</b> much?")
	money.press("Approve")
	s.awaitPosted("A full REFUND for all.")
	assert.Len(t, s.account.Records("app.bsky.feed.threadgate"), 1)
}

func TestScheduledDraftsAreListedAndCanBeSentEditedOrCancelled(t *testing.T) {
	s := newShop(t).underRules()
	tomorrow := time.Now().Add(24 * time.Hour).Truncate(time.Minute)
	edited := s.schedule(batchctx.Post("Tomorrow's loaf.").SendAt(tomorrow))
	s.schedule(batchctx.Thread("", "Big news.", "And more.")...)
	cancelled := s.schedule(batchctx.Post("Old news."))

	list := s.get("/outbox").follow("Scheduled · 4")
	assert.Regexp(t, `Big news.*Your rule “news” delays it.*\(in 3 h\), unless you cancel it.*Old news.*Tomorrow's loaf`, list.text)
	list.card("Old news").press("Cancel")
	assert.Equal(t, ledgerfile.Rejected, s.item(cancelled, 0).State)

	after := list.card("loaf").follow("Edit").press("Save and approve", "text", "Tomorrow's rye.")
	assert.Regexp(t, `^Scheduled`, after.card("rye").text)
	assert.WithinDuration(t, tomorrow, s.item(s.item(edited, 0).ReplacedBy, 0).SendAt, 0)
	assert.Empty(t, s.posted())

	list.press("Send 2 now")
	s.awaitPosted("Big news.", "And more.")
	assert.Contains(t, list.press("Send 2 now").text, stale)
}

func TestADraftIsApprovedForLaterInTheOwnersZone(t *testing.T) {
	s := newShop(t).underRules()
	batch := s.draft(batchctx.Post("A refund."))
	inbox := s.get("/")
	assert.Contains(t, inbox.text, "In Europe/London time")
	assert.Regexp(t, ` min="[\d-]+T00:00"`, inbox.html, "a card that changed each minute would have its buttons replaced as often")

	london, err := time.LoadLocation("Europe/London")
	require.NoError(t, err)
	summer := time.Date(time.Now().Year(), time.July, 1, 9, 0, 0, 0, london)
	if summer.Before(time.Now()) {
		summer = summer.AddDate(1, 0, 0)
	}
	// The second is a time that the clocks skip.
	for _, at := range []string{"2020-01-01T09:00", "2027-03-28T01:30", "2999-01-01T09:00", ""} {
		assert.Equal(t, http.StatusUnprocessableEntity, inbox.press("Approve for later", "at", at).status, at)
	}
	require.Equal(t, ledgerfile.AwaitingApproval, s.item(batch, 0).State)

	scheduled := inbox.press("Approve for later", "at", summer.Format("2006-01-02T15:04"))
	assert.Contains(t, scheduled.text, "1 Jul, 09:00 BST")
	assert.WithinDuration(t, summer, s.item(batch, 0).SendAt, 0)
	assert.Contains(t, scheduled.press("In 4 hours").text, "(in 4 h)")
	assert.Empty(t, s.posted())
}

func TestAPostWithItsGateAndItsPinIsOneCardAndOneDecision(t *testing.T) {
	s := newShop(t)
	r, err := s.agent.Send(t.Context(), batchctx.Post("New hours.").WithReplies())
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	var profile object
	require.NoError(t, json.Unmarshal(s.account.Records("app.bsky.actor.profile")[0].Value, &profile))
	profile["pinnedPost"] = object{"uri": r.Items[0].FutureURI, "cid": s.reader.Post("Any CID will do.").CID}
	s.draft(batchctx.Put("app.bsky.actor.profile", "self", profile))

	inbox := s.get("/")
	assert.Regexp(t, `1 draft waiting.*New hours\. Replies off\.Pins this post`, inbox.text)
	assert.Equal(t, 1, strings.Count(inbox.html, "<article"))
	inbox.press("Approve")
	s.awaitPosted("New hours.")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, string(s.account.Records("app.bsky.actor.profile")[0].Value), s.account.Posts()[0].CID)
	}, patience, checkEvery)
	assert.Len(t, s.account.Records("app.bsky.feed.threadgate"), 1)
}

func TestAGateThatCameAfterTheScreenIsNotApprovedUnseen(t *testing.T) {
	s := newShop(t)
	post := s.item(s.draft(batchctx.Post("New hours.")), 0).FutureURI
	before := s.get("/")
	gate := object{"post": post, "allow": []object{}, "createdAt": time.Now().UTC().Format(time.RFC3339)}
	s.draft(batchctx.Put("app.bsky.feed.threadgate", post.RecordKey().String(), gate))

	after := before.press("Approve")
	assert.Regexp(t, stale+`.*Replies off`, after.text)
	assert.Empty(t, s.posted())
	after.press("Approve")
	s.awaitPosted("New hours.")
	assert.Len(t, s.account.Records("app.bsky.feed.threadgate"), 1)
}

func TestTheDemoShowsAllFourVerdictsAndAnUnknownItem(t *testing.T) {
	s := newMachine(t, t.TempDir()).startServer("--demo")
	inbox := newVisitor(t, s.Owner).get("/").press("Sign in", "password", s.OwnerPassword)
	assert.Equal(t, 1, strings.Count(inbox.card("a full refund").text, "holds it"))
	assert.Contains(t, inbox.get("/scheduled").card("stocktaking").text, "Your rule “opening times” delays it")
	history := inbox.follow("History")
	assert.Contains(t, history.card("kettles.test").text, "Your rule “our shop only” does not allow it")
	assert.Regexp(t, `^Sent`, history.card("Thank you!").text)
	assert.NotContains(t, history.card("Thank you!").text, "Approved")
	assert.Equal(t, 1, strings.Count(inbox.await("/history", "tea fair").text, "Written outside"))
	resolved := inbox.follow("Look, and resolve it").press("It is there").card("We close early")
	assert.Regexp(t, `^(Sent|Deleted)`, resolved.text, "it counts as sent, until the repo is found to lack it")
}

func TestAStricterPolicyHoldsForADraftOnTheScreen(t *testing.T) {
	o := newOffice(t)
	shop := o.add("shop", approveAll)
	o.serve()
	owner := o.signIn(shop.SignIn)
	shop.draft("A refund for all.")
	shop.draft("Free tea for all.")
	inbox := owner.get("/")
	stricter := approveAll + houseRules + "[[rule]]\nname = \"gifts\"\nwords = [\"free\"]\nthen = \"refuse\"\n"
	require.NoError(t, os.WriteFile(shop.Policy, []byte(stricter), 0o600))
	owner.await("/report", "gifts: refuse")

	inbox.card("Free tea").press("Approve")
	owner.await("/history?state=refused", "Your rule “gifts” does not allow it")
	inbox.card("A refund").press("Approve")
	again := owner.await("/", "Your rule “money” holds it")
	shop.awaitStored()
	again.press("Approve")
	shop.awaitStored("A refund for all.")
}
