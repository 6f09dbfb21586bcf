package richtext

import (
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
)

// shortAnswer is the longest reply or message that is fairly given to many
// people, as "Thank you!" is.
const shortAnswer = 30

// Repeatable returns the form in which two texts are compared for a repeat:
// without letter case or differences of spacing. It returns false for a text
// that is never one: a blank text, or a short reply or message.
//
// The ledger's index depends on it, so a change needs a new version of that.
func Repeatable(kind batchctx.Kind, text string) (string, bool) {
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToLower(text), text != "" && (kind == batchctx.KindPost || len(text) > shortAnswer && Length(text) > shortAnswer)
}
