//go:build browser

package page_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/animation"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// setSpeed sets how fast the stylesheet's time runs. At 0 a new button stays new,
// however slow the machine is.
func (b tab) setSpeed(rate float64) {
	_, err := chromedp.Call(b.ctx, animation.Enable, cdp.Empty{})
	require.NoError(b.t, err)
	_, err = chromedp.Call(b.ctx, animation.SetPlaybackRate, animation.SetPlaybackRateParams{PlaybackRate: rate})
	require.NoError(b.t, err)
}

// doubleTap is the worst of double taps: the second half comes once the screen shows
// result, and lands on next. If next is "", it lands where the first did.
func (b tab) doubleTap(first, result, next string) {
	b.t.Helper()
	at := b.aim(first)
	b.setSpeed(0)
	b.touch(at)
	b.await(result)
	if next != "" {
		at = b.reach(next)
		lasts := evaluate[float64](b, fmt.Sprintf(`document.querySelector(%q).getAnimations()[0].effect.getTiming().duration`, next))
		assert.Greater(b.t, lasts, 500.0, "it must outlast a slow double tap")
	}
	assert.Empty(b.t, evaluate[string](b, fmt.Sprintf(`document.elementFromPoint(%f, %f).closest("button")?.innerText ?? ""`, at.X, at.Y)))
	b.touch(at)
	b.setSpeed(1)
}

func TestADoubleTapInABrowserDoesOneThing(t *testing.T) {
	t.Parallel()
	for _, script := range []bool{true, false} {
		t.Run(fmt.Sprintf("script=%t", script), func(t *testing.T) {
			s := newShop(t)
			var batches []string
			for n := range 4 {
				batches = append(batches, s.draft(s.reply("Open?", fmt.Sprintf("Answer %d.", n))))
			}
			for _, name := range []string{"one.test", "two.test"} {
				require.NoError(t, s.ledger.OptOut(t.Context(), s.pds.Account(name).DID, "opted out"))
			}
			b := openTab(t)
			_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !script})
			require.NoError(t, err)
			b.signIn(s.Owner, ownerPassword)
			// With the script no button moves. Without it, any may come under the finger.
			next := map[bool]string{false: ".draft .primary"}[script]

			b.doubleTap(".draft .primary", "3 drafts waiting", next)
			s.awaitPosted("Answer 0.")

			b.doubleTap(".draft .reject summary", "Reject this draft", "[open] [name=mark]")
			assert.Equal(t, ledgerfile.AwaitingApproval, s.item(batches[1], 0).State)
			b.doubleTap("[open] [name=mark]", "By the owner", ".draft .primary")
			assert.Equal(t, ledgerfile.Rejected, s.item(batches[1], 0).State)
			assert.Equal(t, ledgerfile.AwaitingApproval, s.item(batches[2], 0).State)

			b.doubleTap("[data-select=all]", "selected", "#selection .primary")
			assert.Equal(t, ledgerfile.AwaitingApproval, s.item(batches[3], 0).State)
			b.tap("#selection summary")
			b.do(chromedp.SendKeys(chromedp.CSS("#selection [name=reason]"), "enough\r"))
			b.await("Rejected 2 drafts.")

			b.do(chromedp.Navigate(s.Owner + "/undo"))
			b.doubleTap("[name=last]", "Will be deleted", ".danger")
			assert.Equal(t, []string{"Answer 0."}, s.posted())

			b.do(chromedp.Navigate(s.Owner + "/people?q=opted"))
			b.doubleTap(".person button", "is no longer opted out", ".person button")
			optOuts, err := s.ledger.OptOuts(t.Context())
			require.NoError(t, err)
			assert.Len(t, optOuts, 1)
		})
	}
}

func TestNothingMovesUnderAFingerInABrowser(t *testing.T) {
	s := newShop(t)
	thread := s.draft(batchctx.Thread("", "One.", "Two.")...)
	var batches []string
	for n := range 12 {
		batches = append(batches, s.draft(batchctx.Post(fmt.Sprintf("Number %d.", n))))
	}
	b := openTab(t)
	b.signIn(s.Owner, ownerPassword)
	approve := func(n int) string { return "#b-" + batches[n] + " .primary" }
	stays := func(button, words string, change func()) {
		t.Helper()
		before := b.centre(button)
		change()
		b.await(words)
		assert.InDelta(t, before.Y, b.centre(button).Y, 1.5, words)
	}

	stays(approve(0), "Paused.", func() { require.NoError(t, s.ledger.Pause(t.Context(), "terminal", "a moment")) })
	stays(approve(0), "end the pause", func() { require.NoError(t, s.ledger.Approve(t.Context(), thread, "terminal", 0)) })
	stays(approve(0), "View on Bluesky", func() { require.NoError(t, s.ledger.Unpause(t.Context(), "terminal")) })

	at := b.aim(approve(7))
	stays(approve(8), "12 drafts waiting", func() {
		b.setSpeed(0)
		b.touch(at)
		b.touch(at) // The first is likely still to be on its way.
	})
	b.setSpeed(1)
	s.awaitPosted("One.", "Number 7.")
	stays(approve(8), "10 drafts waiting", func() {
		require.NoError(t, s.ledger.Reject(t.Context(), batches[2], "terminal", "no"))
		require.NoError(t, s.ledger.Reject(t.Context(), batches[6], "terminal", "no"))
	})
	assert.Equal(t, ledgerfile.AwaitingApproval, s.item(batches[8], 0).State)

	// What joins a batch is shown, since Approve all would cover it.
	stays(approve(8), "An afterthought.", func() {
		s.draft(batchctx.Reply(s.item(batches[1], 0).FutureURI.String(), "An afterthought."))
	})
}

func TestSigningOutClearsAnotherTabInABrowser(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Post("Private for now."))
	b := openTab(t)
	signOutElsewhere := func() {
		evaluate[bool](b, `fetch("/signout", {method: "POST"}), true`)
		b.await("Sign in to bskyguard")
		assert.NotContains(t, evaluate[string](b, "document.body.innerText"), "Private")
	}
	b.signIn(s.Owner, ownerPassword)
	signOutElsewhere()

	b.signIn(s.Owner, ownerPassword)
	b.tap(".actions a")
	b.await("Save and send")
	b.do(chromedp.SendKeys(chromedp.CSS("#text"), "Typed. "))
	signOutElsewhere()
	b.do(chromedp.SendKeys(chromedp.CSS("[name=password]"), ownerPassword+"\r"))
	b.await("Save and send")
	assert.Contains(t, evaluate[string](b, `document.getElementById("text").value`), "Typed.")
	assert.Empty(t, s.posted())
}

func TestADoubleTapOnAPhoneDismissesOneQuestion(t *testing.T) {
	s := newShop(t)
	for _, question := range []string{"my pot came broken", "I was charged twice"} {
		s.askOwner(s.reader.Post("@shop.test "+question).URI, "It needs a refund, which I cannot give.")
	}
	s.draft(s.reply("are you open?", "Until six."))
	b := openTab(t)
	b.signIn(s.Owner, ownerPassword)
	b.visit("questions", "I was charged twice")
	b.doubleTap(".question button", "Dismissed.", ".question button")
	open, err := s.ledger.Unanswered(t.Context())
	require.NoError(t, err)
	require.Len(t, open, 1)

	b.tap(".reject summary")
	b.visit("leave", "Leave unanswered")
	b.touch(point{phoneWidth / 2, phoneHeight - 90})
	b.tap(".question .primary")
	b.visit("answer", "Write the answer")
	b.do(chromedp.SendKeys(chromedp.CSS("#text"), "It is refunded."))
	b.tap(".editor .primary")
	b.await("View on Bluesky")
	require.Equal(t, []string{"It is refunded."}, s.posted())
	assert.Contains(t, string(s.account.Posts()[0].Value), open[0].Target)
}
