package page_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (s *shop) askOwner(target, reason string) {
	require.NoError(s.t, s.ledger.RecordSkip(s.t.Context(), ledgerfile.Skip{Account: s.account.DID, Target: target, Reason: reason, Ask: true}))
}

func TestTheOwnerAnswersWhatTheAgentPassesOn(t *testing.T) {
	s := newShop(t)
	question := s.reader.Post("@shop.test my pot came broken")
	s.askOwner(question.URI, "a <b>refund</b>")
	inbox := s.get("/")
	assert.NotContains(t, inbox.text, "Nothing waits")
	card := inbox.card("my pot came broken")
	assert.Contains(t, card.text, "The agent asks: a <b>refund</b>")

	long := strings.Repeat("sorry ", 60)
	editor := card.follow("Answer").press("Send", "text", long)
	assert.Contains(t, editor.text, "This was not sent.")
	assert.Contains(t, editor.html, long)
	editor.press("Send", "text", "A new one is on its way.")
	s.await("/history", "View on Bluesky")
	assert.Contains(t, editor.press("Send", "text", "Another is on its way.").text, "nothing was done")
	assert.Contains(t, card.press("Dismiss").text, "nothing was done")

	require.Equal(t, []string{"A new one is on its way."}, s.posted())
	assert.Contains(t, string(s.account.Posts()[0].Value), question.URI)
	assert.Contains(t, s.get("/").text, "Nothing waits")
}

func TestAConversationIsNotDismissedOrAnsweredOverAnUnseenMessage(t *testing.T) {
	s := newShop(t)
	convo := s.reader.Message(s.account, "Where is my order?").ConvoID
	s.askOwner(convo, "an order")
	card := s.get("/").card("Where is my order?")
	editor := card.follow("Answer")
	s.reader.Message(s.account, "It was a gift!")
	assert.Contains(t, card.press("Dismiss").text, "A new message has come")
	editor = editor.press("Send", "text", "It left today.")
	assert.Contains(t, editor.text, "It was a gift!")
	assert.Len(t, s.pds.Messages(convo), 2)

	editor.press("Send", "text", "It left today, wrapped.")
	s.await("/history", "View on Bluesky")
	require.Len(t, s.pds.Messages(convo), 3)
	assert.Equal(t, "It left today, wrapped.", s.pds.Messages(convo)[2].Text)
}

func TestARefusedAnswerThatWasNeverRedraftedReachesTheInbox(t *testing.T) {
	s := newShop(t)
	reply := s.reply("do you ship to Oslo?", "<think>Norway</think> Yes.")
	s.ledger.SetClock(func() time.Time { return time.Now().Add(-11 * time.Minute) })
	_, err := s.agent.Send(t.Context(), batchctx.Post("We ship far."), reply)
	require.ErrorIs(t, err, guardedxrpc.ErrRefused)
	s.ledger.SetClock(time.Now)

	card := s.get("/").card("do you ship to Oslo?")
	assert.Contains(t, card.text, "<think>Norway</think> Yes.")
	assert.NotContains(t, card.press("Dismiss").text, "Oslo")
	_, err = s.client().Send(t.Context(), reply)
	assert.ErrorContains(t, err, "the owner dismissed it")
	assert.Empty(t, s.posted())
}

func TestTheAgentLearnsWhatTheOwnerDecidesOnThePage(t *testing.T) {
	s := newShop(t)
	redrafted := s.item(s.draft(s.reply("one?", "Go away.")), 0).Target
	left := s.item(s.draft(s.reply("two?", "Not you again.")), 0).Target
	s.draft(s.reply("three?", "Nope."))
	cancelled, err := s.client().Send(t.Context(), s.reply("four?", "Later on.").SendAt(time.Now().Add(time.Hour)))
	require.ErrorIs(t, err, guardedxrpc.ErrScheduled)

	s.get("/").card("Go away.").press("Reject this draft", "reason", "rude")
	s.get("/").card("Not you again.").press("Reject this draft", "reason", "a troll", "afterwards", "leave")
	s.get("/").card("Nope.").follow("Edit").press("Save and send", "text", "Sadly not.", "reason", "be kind")
	s.get("/outbox").card("Later on.").press("Leave unanswered")
	s.await("/history", "View on Bluesky")

	decisions, err := s.ledger.Decisions(t.Context(), s.account.DID, time.Time{}, 10)
	require.NoError(t, err)
	var said []string
	for _, d := range decisions {
		said = append(said, d.Draft+" "+d.Final+" "+d.Reason)
	}
	assert.Equal(t, []string{"Later on.  stopped before it went out", "Nope. Sadly not. be kind", "Not you again.  a troll", "Go away.  rude"}, said)
	for _, target := range []string{left, cancelled.Items[0].Target} {
		_, err = s.client().Send(t.Context(), batchctx.Reply(target, "Hello."))
		assert.ErrorContains(t, err, "the owner chose to leave")
	}
	_, err = s.client().Send(t.Context(), batchctx.Reply(redrafted, "Welcome."))
	require.NoError(t, err)
	assert.Equal(t, []string{"Sadly not.", "Welcome."}, s.posted())
}

func TestAMessageThatTheOwnerSawInApprovingIsNotOpen(t *testing.T) {
	s := newShop(t)
	convo := s.reader.Message(s.account, "Open today?").ConvoID
	batch := s.draft(batchctx.Message(convo, "Yes."))
	time.Sleep(time.Millisecond) // A message's time has no finer part.
	late := s.reader.Message(s.account, "Thanks in advance.")
	s.get("/").card("Thanks in advance.").press("Approve")
	require.Eventually(t, func() bool { return s.item(batch, 0).State == ledgerfile.Sent }, patience, checkEvery)

	h, err := s.ledger.Handling(t.Context(), s.account.DID, convo, late.SentAt)
	require.NoError(t, err)
	assert.Equal(t, ledgerfile.StatusSkipped, h.Status)
}

func TestTheOwnerSeesWhatTheAgentAnsweredAfterItAsked(t *testing.T) {
	s := newShop(t)
	question := s.reader.Post("@shop.test my pot came broken")
	s.askOwner(question.URI, "a refund")
	editor := s.get("/").card("my pot came broken").follow("Answer")
	s.send(batchctx.Reply(question.URI, "A colleague will answer."))

	assert.Contains(t, s.get("/").card("my pot came broken").text, "Already answered: A colleague will answer.")
	assert.Regexp(t, `nothing was done.*Already answered: A colleague will answer\.`, editor.press("Send", "text", "Sorry.").text)
	assert.Len(t, s.posted(), 1)

	s.draft(batchctx.Reply(question.URI, "We will replace it."))
	assert.Contains(t, s.get("/").follow("Answer").text, "An answer has yet to go out: We will replace it.")
}
