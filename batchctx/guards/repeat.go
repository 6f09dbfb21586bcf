package guards

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/bluesky-social/indigo/atproto/syntax"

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
// conversation with no answer in between. A top-level post of up to 30 graphemes with
// no embed, such as "We are open.", is a repeat only of the account's latest, unless
// the next post of its thread is the same too. Writes that are scheduled a Window or
// more apart are no repeats.
type Repeat struct {
	Window time.Duration // how far back sent texts count; 0 means 20 hours

	_ struct{}
}

// Name returns "repeat".
func (Repeat) Name() string { return "repeat" }

// shortPost is the longest post that an account may well mean to make twice in a day.
const shortPost = 30

// Check implements [batchctx.Guard].
func (g Repeat) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	// A daily post comes a little early as often as a little late.
	window := cmp.Or(g.Window, 20*time.Hour)
	inBatch := map[string][]batchctx.Write{}
	var lastPost batchctx.Write // of the batch so far
	// hasNewPost stays false for a job's second run, whose posts have all been made before.
	hasNewPost := false
	for _, w := range sentFirst(writes) {
		content := operation.ContentKey(w)
		if content == "" {
			continue
		}
		isShortPost := w.Kind == batchctx.KindPost && richtext.Length(w.Text) <= shortPost && !hasEmbed(w)
		near := slices.IndexFunc(inBatch[content], func(other batchctx.Write) bool {
			apart := cmp.Or(w.SendAt, facts.Sealed()).Sub(cmp.Or(other.SendAt, facts.Sealed())).Abs()
			return apart < window && (!isShortPost || other.Index == lastPost.Index)
		})
		earlier, err := facts.Repeated(w, window)
		if isShortPost && earlier != nil && err == nil {
			isShortPost, err = goesOnDifferently(w, writes, earlier, facts, window)
		}
		switch {
		case near >= 0:
			r.RefuseWith(*finding(fmt.Sprintf("%s is the same as %s; drop it", w, inBatch[content][near]),
				"It says the same as another draft that came with it."), w)
		case err != nil, earlier == nil, isShortPost && (!earlier.Latest || hasNewPost && operation.ContentKey(lastPost) != content):
			judge(&r, w, err)
		case earlier.Waiting:
			r.RefuseWith(*finding(fmt.Sprintf("%s is the same as a draft that is waiting in batch %s; drop it", w, earlier.Batch),
				"It says the same as a draft that is already waiting."), w)
		default:
			message := fmt.Sprintf("%s is the same as one that went out at %s in batch %s; drop it", w, plain.Time(earlier.At), earlier.Batch)
			found := finding(message, "It says the same as a message that has already been sent.")
			if earlier.URI != "" {
				found = finding(message, "It says the same as ", earlier.URI, " that has already gone out. To post it again, delete that one first.")
			}
			r.RefuseWith(*until(earlier.At.Add(window), found), w)
		}
		inBatch[content] = append(inBatch[content], w)
		if w.Kind == batchctx.KindPost {
			lastPost, hasNewPost = w, hasNewPost || earlier == nil
		}
	}
	return r
}

// goesOnDifferently is false if head begins a thread whose second post is that of earlier's too.
func goesOnDifferently(head batchctx.Write, writes []batchctx.Write, earlier *batchctx.Past, facts batchctx.Facts, window time.Duration) (bool, error) {
	i := slices.IndexFunc(writes, func(w batchctx.Write) bool { return w.Kind == batchctx.KindReply && w.Parent.URI == head.URI })
	if i < 0 || earlier.URI == "" {
		return true, nil
	}
	second := writes[i]
	second.Parent.URI = earlier.URI
	same, err := facts.Repeated(second, window)
	return same == nil, err
}

func hasEmbed(w batchctx.Write) bool {
	return w.Card.URI != "" || w.Quote.URI != "" || len(w.Images) > 0 || w.Video.CID != ""
}

// OncePerParent finds a second reply to someone else's post, in any words, while the
// first waits for the owner or is still there. By default it only observes.
type OncePerParent struct{ _ struct{} }

// Name returns "once per parent".
func (OncePerParent) Name() string { return "once per parent" }

// Check implements [batchctx.Guard].
func (OncePerParent) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	first := map[syntax.ATURI]batchctx.Write{}
	for _, w := range addressed(writes) {
		if w.Kind != batchctx.KindReply {
			continue
		}
		if other, ok := first[w.Parent.URI]; ok {
			r.RefuseWith(*finding(fmt.Sprintf("%s and %s both answer %s; keep one", other, w, w.Parent.URI),
				"It answers the same post as another draft that came with it."), other, w)
			continue
		}
		first[w.Parent.URI] = w
		switch earlier, err := facts.Answered(w); {
		case err != nil, earlier == nil:
			judge(&r, w, err)
		case earlier.Waiting:
			r.RefuseWith(*finding(fmt.Sprintf("%s answers %s, and so does a draft that is waiting in batch %s; drop it", w, w.Parent.URI, earlier.Batch),
				"Another answer to the same post is already waiting."), w)
		default:
			r.RefuseWith(*finding(fmt.Sprintf("%s answers %s, which the account has already answered; to say more, reply to the account's own reply, %s", w, w.Parent.URI, earlier.URI),
				"You have already answered this, in ", earlier.URI, "."), w)
		}
	}
	return r
}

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
			judge(&r, w, nil, sameLink(w, facts))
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
