package guards

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// fewestTexts is the fewest texts that can show a habit.
const fewestTexts = 3

// A habit chooses what the guards on style compare a batch's addressed texts
// with. If the batch has too few, that is the account's latest other ones.
type habit struct {
	own    []batchctx.Write
	window time.Duration
	// whole is true if several replies to one parent count as one text.
	whole bool
}

func validWindow(window time.Duration) error {
	if window < 0 {
		return errors.New("the Window is negative")
	}
	return nil
}

// others returns nothing for a batch that has enough of its own.
func (h habit) others(facts batchctx.Facts) (others []batchctx.Past) {
	// A test may call Check with no facts, to judge a batch alone.
	if n := h.ownTally().count; n == 0 || n >= fewestTexts || facts == nil {
		return nil
	}
	// One stock answer to several people is meant, and is a single text.
	seen := map[string]bool{}
	for _, w := range h.own {
		seen[withoutHandles(w.Text)] = true
	}
	for _, p := range facts.Texts(h.window) {
		text := withoutHandles(p.Text)
		if !seen[text] {
			others = append(others, p)
		}
		seen[text] = true
	}
	return others
}

// withoutHandles returns the words of text that name no account.
func withoutHandles(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(field string) bool {
		_, err := syntax.ParseHandle(strings.TrimFunc(field, unicode.IsPunct))
		return err == nil
	}), " ")
}

// A tally counts texts.
type tally struct {
	count   int
	whole   bool
	parents map[syntax.ATURI]bool // whose further replies are no new text
}

func (t *tally) add(parent syntax.ATURI) {
	if !t.parents[parent] {
		t.count++
	}
	t.parents[parent] = t.whole && parent != ""
}

func (h habit) ownTally() *tally {
	t := &tally{whole: h.whole, parents: map[syntax.ATURI]bool{}}
	for _, w := range h.own {
		t.add(w.Parent.URI)
	}
	return t
}

// latest returns the texts to compare the batch with: those of the newest
// batches in others, taken whole until there is enough. Both lists
// have the newest first.
func (h habit) latest(others []batchctx.Past) []batchctx.Past {
	t, batches := h.ownTally(), map[string]bool{}
	for i := 0; i < len(others) && t.count < fewestTexts; i++ {
		if batch := others[i].Batch; !batches[batch] {
			batches[batch] = true
			for _, p := range others[i:] {
				if p.Batch == batch {
					t.add(p.Parent)
				}
			}
		}
	}
	var taken []batchctx.Past
	for _, p := range others {
		if batches[p.Batch] || t.parents[p.Parent] {
			taken = append(taken, p)
		}
	}
	return taken
}

// clears returns when enough of the sent texts will have left the window for
// the batch to pass. It is zero if waiting does not help, since a draft counts
// for as long as it waits.
func (h habit) clears(others []batchctx.Past, refuses func(earlier []batchctx.Past) bool) (at time.Time) {
	for earlier := h.latest(others); refuses(earlier); earlier = h.latest(others) {
		sent := slices.DeleteFunc(earlier, func(p batchctx.Past) bool { return p.Waiting })
		if len(sent) == 0 {
			return time.Time{}
		}
		oldest := slices.MinFunc(sent, func(a, b batchctx.Past) int { return a.At.Compare(b.At) }).At
		at = oldest.Add(h.window)
		others = slices.DeleteFunc(slices.Clone(others), func(p batchctx.Past) bool { return !p.Waiting && !p.At.After(oldest) })
	}
	return at
}

// where says where the earlier texts are, to follow a list of them.
func (h habit) where(earlier []batchctx.Past) string {
	sent := "in the last " + plain.Duration(h.window)
	if h.window == time.Hour {
		sent = "in the last hour"
	}
	switch {
	case !slices.ContainsFunc(earlier, func(p batchctx.Past) bool { return p.Waiting }):
		return sent
	case slices.ContainsFunc(earlier, func(p batchctx.Past) bool { return !p.Waiting }):
		return "waiting or sent " + sent
	}
	return "waiting to be sent"
}
