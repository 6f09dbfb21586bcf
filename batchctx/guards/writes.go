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

// refuseUntil records a violation that waiting cures, unless clears is zero.
func refuseUntil(r *batchctx.Result, clears time.Time, message string, writes ...batchctx.Write) {
	if !clears.IsZero() {
		message += ", or wait: this clears at " + plain.Time(clears)
	}
	r.Refuse(message, writes...)
	r.Violations[len(r.Violations)-1].Clears = clears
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
