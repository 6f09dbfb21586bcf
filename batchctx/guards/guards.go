// Package guards holds the built-in guards and lints.
//
// A guard either refuses a write or only observes, which records its findings and
// stops nothing. A lint is a guard that observes. By default the lints, [Rate] and
// [OncePerParent] observe, [OptIn] is off, and the rest refuse. A client's policy
// file or its options can change that.
//
// The zero value of each type is ready to use. To change a threshold, give the
// client a value with that field set:
//
//	guardedxrpc.WithGuard(guards.Loop{Max: 10})
//
// Several guards apply only to addressed texts: replies to someone else, and
// direct messages. Length is always in graphemes.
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

// marked returns v as a finding about the marked words.
func marked(marks []batchctx.Mark, v *batchctx.Violation) *batchctx.Violation {
	v.Marks = marks
	return v
}

// judge refuses w for each finding that is not nil. If there is none, it fails w for
// the error, or else passes it.
func judge(r *batchctx.Result, w batchctx.Write, err error, found ...*batchctx.Violation) {
	found = slices.DeleteFunc(found, func(v *batchctx.Violation) bool { return v == nil })
	for _, v := range found {
		r.RefuseWith(*v, w)
	}
	if len(found) == 0 && err != nil {
		r.Fail(w, err)
	} else if len(found) == 0 {
		r.Pass(w)
	}
}

// until returns v as a violation that waiting cures.
func until(clears time.Time, v *batchctx.Violation) *batchctx.Violation {
	v.Message += ", or wait: this clears at " + plain.Time(clears)
	v.Clears = clears
	return v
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

// absent words the absence of the post at uri, which w cannot do without: as an
// objection if the post is gone, and as an error if waiting may bring it. what
// names the post to the model, and verb says what w does to it.
func absent(what, verb string, w batchctx.Write, uri syntax.ATURI, facts batchctx.Facts) (objection *batchctx.Violation, err error) {
	switch facts.Absence(w, uri) {
	case batchctx.AbsenceDeleted:
		return finding(what+" was deleted; drop it", "It ", verb, " ", uri, " that has been deleted."), nil
	case batchctx.AbsenceMissing:
		return finding(what+" does not exist or was deleted; drop it, or correct the URI",
			"It ", verb, " ", uri, " that does not exist or has been deleted."), nil
	default:
		return nil, fmt.Errorf("%s: %w; resume the batch in a moment", uri, batchctx.ErrNotYet)
	}
}
