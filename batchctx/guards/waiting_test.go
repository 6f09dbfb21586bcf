package guards_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// drafts requires that items pass the guards and wait for the owner.
func (w *world) drafts(items ...batchctx.Item) (batch string) {
	w.Helper()
	r, err := w.client.Send(w.Context(), items...)
	require.ErrorIs(w, err, guardedxrpc.ErrAwaitingApproval)
	return r.Batch
}

func (w *world) resumes(batch string) {
	w.Helper()
	before := w.stored()
	_, err := w.client.Resume(w.Context(), batch)
	require.NoError(w, err)
	require.Greater(w, w.stored(), before)
}

func TestWaitingDraftsCountAtAnyAge(t *testing.T) {
	w := newWorld(t, guardedxrpc.RequireApproval())
	first := w.drafts(w.repliesOf(269)...)
	w.wait(40 * 24 * time.Hour)
	second := w.drafts(w.repliesOf(239)...)
	w.wait(3 * time.Hour)
	v := w.refuses("length spread", w.repliesOf(291)...)
	assert.Equal(t, "reply 1 is 291 graphemes, after 269 and 239 waiting to be sent (ratio 1.22, need 2); shorten it to 150 or fewer", v.Message)
	assert.Zero(t, v.Clears)

	w.approve(first)
	w.refuses("length spread", w.repliesOf(291)...)
	w.wait(time.Hour + 1) // The approved draft expires.
	w.drafts(w.repliesOf(291)...)

	w.refuses("length spread", w.repliesOf(280)...)
	require.NoError(t, w.ledger.Reject(t.Context(), second, "owner", "too long"))
	w.drafts(w.repliesOf(280)...)
}

func TestADraftIsNotRefusedForWhatWasDraftedAfterIt(t *testing.T) {
	w := newWorld(t, guardedxrpc.RequireApproval())
	first, short := w.drafts(w.repliesOf(269)...), w.drafts(w.repliesOf(20)...)
	later := w.drafts(w.repliesOf(239, 291)...)
	require.NoError(t, w.ledger.Reject(t.Context(), short, "owner", "too curt"))
	w.approve(later)
	w.approve(first)
	w.resumes(later)
	w.resumes(first)
}

func TestAWaitingAndASentTextCountTogether(t *testing.T) {
	w := newWorld(t, guardedxrpc.RequireApproval())
	sent := w.drafts(w.repliesOf(269)...)
	w.approve(sent)
	w.resumes(sent)
	w.wait(time.Minute)
	w.drafts(w.repliesOf(239)...)
	v := w.refuses("length spread", w.repliesOf(291)...)
	assert.Equal(t, start.Add(time.Hour), v.Clears)
	w.wait(59 * time.Minute)
	w.drafts(w.repliesOf(291)...)
}

func TestWindowSetsHowFarBackSentTextsCount(t *testing.T) {
	const window = 72 * time.Hour
	for guard, c := range map[string]struct {
		guard batchctx.Guard
		text  func(*world) string
	}{
		"length spread": {guards.LengthSpread{Window: window}, func(w *world) string { return w.text(250) }},
		"opening":       {guards.Opening{Window: window}, func(w *world) string { return "Thanks! " + w.text(20) }},
		"closing":       {guards.Closing{Window: window}, func(w *world) string { return w.text(20) + ". Bye now." }},
	} {
		w := newWorld(t, guardedxrpc.WithGuard(c.guard))
		for range 2 {
			w.sends(w.reply(c.text(w)))
			w.wait(30 * time.Hour)
		}
		assert.Equal(t, start.Add(window), w.refuses(guard, w.reply(c.text(w))).Clears)
		w.wait(12 * time.Hour)
		w.sends(w.reply(c.text(w)))
	}
}

func TestOpeningSeesWaitingDraftsButByDefaultNoSentText(t *testing.T) {
	w := newWorld(t)
	for range 3 {
		w.sends(w.reply("Thanks! " + w.text(20)))
	}
	w.client = w.newClient(guardedxrpc.RequireApproval())
	w.drafts(w.reply("Thanks! " + w.text(20)))
	w.drafts(w.reply("Thanks! " + w.text(20)))
	assert.Equal(t, `reply 1 and 2 texts waiting to be sent all open with "thanks"; open it another way`, w.refuses("opening", w.reply("Thanks! More.")).Message)
}

func TestOptOut(t *testing.T) {
	w := newWorld(t)
	other := w.pds.Account("other.test")
	theirs := w.reader.Post("Leave me alone.")
	sealedEarlier := w.sealed(w.reply("Hello."))
	require.Error(t, w.ledger.OptOut(t.Context(), w.reader.DID, " "))
	require.NoError(t, w.ledger.OptOut(t.Context(), w.reader.DID, "asked"))

	w.refusal("opt-out", sealedEarlier)
	for _, item := range []batchctx.Item{
		w.reply("Hi.").AllowBot("excuses nothing"),
		batchctx.Reply(other.Reply(theirs, "In their thread.").URI, "Hi."),
		batchctx.Post("Hi @reader.test"),
		batchctx.Post("Look.").WithQuote(theirs.URI),
		batchctx.Message(w.convo(w.reader, other), "Hi, both."),
		like(ref(theirs)),
		batchctx.Record(follows, object{"subject": w.reader.DID, "createdAt": createdAt}),
	} {
		assert.Contains(t, w.refuses("opt-out", item).Message, w.reader.DID)
	}
	w.sends(batchctx.Reply(other.Post("A question.").URI, "An answer."))

	removed, err := w.ledger.RemoveOptOut(t.Context(), w.reader.DID, "")
	require.NoError(t, err)
	assert.True(t, removed)
	w.sends(w.reply("Welcome back."))
}
