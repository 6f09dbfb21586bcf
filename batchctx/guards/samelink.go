package guards

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// SameLink is a lint for a post that has the same link as one of the last hour, and
// almost the same text. That is what a feed bot sends when a headline is corrected.
// [Repeat] refuses a post that is exactly the same.
type SameLink struct{ _ struct{} }

// Name returns "same link".
func (SameLink) Name() string { return "same link" }

// maxCompared bounds how many of the latest writes a post is compared with.
const maxCompared = 50

// Check implements [batchctx.Guard].
func (SameLink) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if w.Kind == batchctx.KindPost && len(w.Text) <= richtext.PostBytes && len(w.Links()) > 0 {
			judge(&r, sameLink(w, facts), w)
		}
	}
	return r
}

func sameLink(w batchctx.Write, facts batchctx.Facts) *batchctx.Violation {
	links := w.Links()
	compared := 0
	for p := range facts.Recent() {
		if p.Kind == batchctx.KindPost && p.URI != w.URI && slices.Equal(p.Links, links) && isCorrection(p.Text, w.Text) {
			return finding(
				fmt.Sprintf("%s has the same link as %s, sent at %s, and almost the same text; drop it, or see that the first is deleted", w, p.URI, plain.Time(p.At)),
				"It has the same link as ", p.URI, " of the last hour, and almost the same words. If it is a correction, the first should be deleted.")
		}
		if compared++; compared == maxCompared {
			break
		}
	}
	return nil
}

// isCorrection reports whether two texts differ, but in at most three characters or a tenth of them.
func isCorrection(before, after string) bool {
	return before != after && levenshtein.ComputeDistance(before, after) <= max(3, utf8.RuneCountInString(after)/10)
}
