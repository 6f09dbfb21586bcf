package houserules

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// tryExamples runs each rule on its Matches and Passes.
func (c *compiler) tryExamples() {
	for i, r := range c.set.rules {
		c.rule = i
		c.try(r, "matches", r.Matches, true)
		c.try(r, "passes", r.Passes, false)
	}
}

// try judges bare texts. Those show no kind, account or picture, so a rule's
// conditions on such things count as met, and an exception that has one as not.
func (c *compiler) try(r compiled, key string, examples []string, want bool) {
	if len(examples) == 0 {
		return
	}
	r.when, _ = r.when.onText()
	if r.unless != nil {
		if _, whole := r.unless.onText(); !whole {
			r.unless = nil
		}
	}
	// An example is also the parent's text, unless the rule looks for other words in the draft.
	if r.when.Words != nil || r.when.Pattern != "" {
		r.when.ParentWords = nil
	}
	if r.when.isZero() && r.unless == nil {
		c.check(key, errors.New("examples are texts, and this rule has no condition that a text alone can show"))
		return
	}
	for _, text := range examples {
		w := batchctx.Write{Kind: batchctx.KindReply, Text: text, Facets: richtext.Detect(text)}
		_, matched, _ := r.match(c.set.read(w, example{text: text})) // An example has every fact that is left.
		if want && !matched {
			c.check(key, fmt.Errorf("the rule does not match %.80q", text))
		} else if !want && matched {
			c.check(key, fmt.Errorf("the rule matches %.80q", text))
		}
	}
}

// onText returns the conditions of t that a text alone decides, and whether that is all of them.
func (t *test) onText() (_ *test, whole bool) {
	only := *t
	only.Kinds, only.Collections, only.To, only.Stranger = nil, nil, nil, nil
	if !slices.Contains(t.Has, Link) && !slices.Contains(t.Has, Mention) {
		only.Has = nil
	}
	whole = t.Kinds == nil && t.Collections == nil && t.To == nil && t.Stranger == nil && len(only.Has) == len(t.Has)
	return &only, whole
}

// An example has the one fact that the conditions on text ask for.
type example struct {
	Facts
	text string
}

func (e example) Answered(batchctx.Write) ([]string, error) { return []string{e.text}, nil }
