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

// Repeat finds a top-level post, or any text over 30 graphemes, that is already
// in the batch, is waiting, or was sent within Window. Letter case and spacing
// are ignored. By default it only observes.
type Repeat struct {
	Window time.Duration // how far back sent texts count; 0 means 24 hours

	_ struct{}
}

// Name returns "repeat".
func (Repeat) Name() string { return "repeat" }

// Validate reports a negative Window.
func (g Repeat) Validate() error { return validWindow(g.Window) }

// Check implements [batchctx.Guard].
func (g Repeat) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	window := cmp.Or(g.Window, 24*time.Hour)
	first := map[string]batchctx.Write{}
	for _, w := range sentFirst(writes) {
		if !operation.HasText(w.Kind) {
			continue
		}
		text, ok := richtext.Repeatable(w.Kind, w.Text)
		if !ok {
			r.Pass(w)
			continue
		}
		if other, ok := first[text]; ok {
			r.Refuse(fmt.Sprintf("%s has the same text as %s; drop it, or say something else", w, other), w)
			continue
		}
		first[text] = w
		switch earlier := facts.Repeated(w, window); {
		case earlier == nil:
			r.Pass(w)
		case earlier.Waiting:
			r.Refuse(fmt.Sprintf("%s has the same text as a draft that is waiting in batch %s; drop it, or say something else", w, earlier.Batch), w)
		default:
			message := fmt.Sprintf("%s has the same text as one sent at %s in batch %s; drop it", w, plain.Time(earlier.At), earlier.Batch)
			refuseUntil(&r, earlier.At.Add(window), message, w)
		}
	}
	return r
}
