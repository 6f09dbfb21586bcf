package guards

import (
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

func addressed(writes []batchctx.Write) []batchctx.Write {
	return slices.DeleteFunc(slices.Clone(writes), func(w batchctx.Write) bool { return !w.Addressed })
}

func isBy(ref batchctx.Ref, account syntax.DID) bool {
	return ref.URI.Authority().String() == account.String()
}

// sentFirst orders writes as a limit counts them: what the batch has sent comes
// before what it has not.
func sentFirst(writes []batchctx.Write) []batchctx.Write {
	sent := slices.DeleteFunc(slices.Clone(writes), func(w batchctx.Write) bool { return !w.Sent })
	return append(sent, slices.DeleteFunc(slices.Clone(writes), func(w batchctx.Write) bool { return w.Sent })...)
}

// agentMustFix ends the owner's wording of a fault that is not in the text.
const agentMustFix = "The agent has to send it again, corrected."

// finding returns a violation with a message for the model, and the parts of its
// wording for the owner as [batchctx.Say] takes them.
func finding(message string, owner ...any) *batchctx.Violation {
	return &batchctx.Violation{Message: message, Owner: batchctx.Say(owner...)}
}

// judge refuses w for what was found, or passes it if that is nil.
func judge(r *batchctx.Result, found *batchctx.Violation, w batchctx.Write) {
	if found == nil {
		r.Pass(w)
		return
	}
	r.RefuseWith(*found, w)
}

// until returns v as a violation that waiting cures, unless clears is zero.
func until(clears time.Time, v *batchctx.Violation) batchctx.Violation {
	if !clears.IsZero() {
		v.Message += ", or wait: this clears at " + plain.Time(clears)
	}
	v.Clears = clears
	return *v
}

// names names writes in a refusal: "replies 1-3", "items 1 and 4".
func names(texts []batchctx.Write) string {
	first, last := texts[0], texts[len(texts)-1]
	if len(texts) == 1 {
		return first.String()
	}
	noun := string(first.Kind) + "s"
	if first.Kind == batchctx.KindReply {
		noun = "replies"
	}
	var numbers []int
	for _, w := range texts {
		numbers = append(numbers, w.Index+1)
		if w.Kind != first.Kind {
			noun = "items"
		}
	}
	if len(texts) > 2 && last.Index-first.Index == len(texts)-1 {
		return fmt.Sprintf("%s %d-%d", noun, first.Index+1, last.Index+1)
	}
	return noun + " " + plain.List(numbers)
}
