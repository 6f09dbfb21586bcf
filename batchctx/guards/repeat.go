package guards

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// Repeat refuses what has been said already in the same place: the same text and
// embed, whatever the letter case and spacing, as a write that is in the batch, waits
// for the owner, is on its way, or went out within Window and is still there.
//
// A reply is a repeat only under the same parent, and a message only in the same
// conversation with no answer in between. A top-level post of up to 30 graphemes,
// such as "We are open.", is a repeat only of the account's latest.
type Repeat struct {
	Window time.Duration // how far back sent texts count; 0 means 20 hours

	_ struct{}
}

// Name returns "repeat".
func (Repeat) Name() string { return "repeat" }

// Validate reports a negative Window.
func (g Repeat) Validate() error { return validWindow(g.Window) }

// shortPost is the longest post that an account may well mean to make twice in a day.
const shortPost = 30

// Check implements [batchctx.Guard].
func (g Repeat) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	// A daily post comes a little early as often as a little late.
	window := cmp.Or(g.Window, 20*time.Hour)
	inBatch := map[string]batchctx.Write{}
	var lastPost batchctx.Write // of the batch so far
	// hasNewPost stays false for a job's second run, whose posts have all been made before.
	hasNewPost := false
	for _, w := range sentFirst(writes) {
		content := operation.ContentKey(w)
		if content == "" {
			continue
		}
		isShortPost := w.Kind == batchctx.KindPost && richtext.Length(w.Text) <= shortPost
		other, isInBatch := inBatch[content]
		earlier, err := facts.Repeated(w, window)
		switch {
		case isInBatch && (!isShortPost || other.Index == lastPost.Index):
			r.RefuseWith(batchctx.Violation{
				Message: fmt.Sprintf("%s is the same as %s; drop it", w, other),
				Owner:   batchctx.Say("It says the same as another draft that came with it."),
			}, w)
		case err != nil:
			r.Fail(w, err)
		case earlier == nil, isShortPost && (!earlier.Latest || hasNewPost):
			r.Pass(w)
		case earlier.Waiting:
			r.RefuseWith(batchctx.Violation{
				Message: fmt.Sprintf("%s is the same as a draft that is waiting in batch %s; drop it", w, earlier.Batch),
				Owner:   batchctx.Say("It says the same as a draft that is already waiting."),
			}, w)
		default:
			message := fmt.Sprintf("%s is the same as one that went out at %s in batch %s; drop it", w, plain.Time(earlier.At), earlier.Batch)
			found := finding(message, "It says the same as a message that has already been sent.")
			if earlier.URI != "" {
				found = finding(message, "It says the same as ", earlier.URI, " that has already gone out. To post it again, delete that one first.")
			}
			r.RefuseWith(until(earlier.At.Add(window), found), w)
		}
		inBatch[content] = w
		if w.Kind == batchctx.KindPost {
			lastPost, hasNewPost = w, hasNewPost || earlier == nil
		}
	}
	return r
}
