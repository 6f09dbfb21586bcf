// Package houserules decides what the owner's rules make of a write: whether it
// is sent, delayed, held for the owner or refused. It also reads the times that
// an owner gives. It does no I/O.
package houserules

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A Verdict is what a rule does with a write that it matches.
type Verdict string

// The verdicts.
const (
	Send   Verdict = batchctx.ThenSend
	Delay  Verdict = batchctx.ThenDelay
	Ask    Verdict = batchctx.ThenAsk
	Refuse Verdict = "refuse"
)

// A Feature is something that a post or a message has besides its words.
type Feature string

// The features. A card counts as a Link.
const (
	Link    Feature = "link"
	Image   Feature = "image"
	Video   Feature = "video"
	Mention Feature = "mention"
	Quote   Feature = "quote"
)

var (
	verdicts = []Verdict{Send, Delay, Ask, Refuse} // the most lenient first
	features = []Feature{Link, Image, Video, Mention, Quote}
	kinds    = []batchctx.Kind{
		batchctx.KindPost, batchctx.KindReply, batchctx.KindMessage, batchctx.KindRepost,
		batchctx.KindLike, batchctx.KindFollow, batchctx.KindDelete, batchctx.KindRecord,
	}
)

// A Rule matches a write that meets all of When, and not all of Unless.
type Rule struct {
	Name   string
	When   Conditions
	Unless *Conditions // may be nil
	Then   Verdict
	After  time.Duration // of a Delay
	Advice string        // for the agent

	// The rule must match each text of Matches, and none of Passes.
	Matches, Passes []string
}

// Conditions are what a rule asks of a write. One that is zero asks nothing, and
// a list is met by any of its entries.
type Conditions struct {
	Words       []string // whole words or phrases, in anything that a reader sees
	Pattern     string   // RE2, likewise
	ParentWords []string // in the post or message that is answered
	LinksExcept []string // a link leads outside these domains
	Kinds       []batchctx.Kind
	Collections []string
	ShorterThan int // graphemes
	LongerThan  int
	Has         []Feature
	To          []string // DIDs and handles, of which the write reaches one
	// Stranger is true for a write that reaches someone whom the account has never
	// written to, and false for one that reaches only people whom it has.
	Stranger *bool

	// Compile makes these from the fields above.
	words, parentWords listID
	pattern            *regexp.Regexp
	domains            []string
	to                 []syntax.AtIdentifier
}

// A Set is rules that are ready to judge. It must not be changed, and is safe for
// concurrent use. The zero value has no rules.
type Set struct {
	Rules []Rule
	Needs Needs
	words dictionary // of all the rules, so that a text is read once
}

// Needs says which [Facts] must be looked up before [Set.Judge].
type Needs struct {
	AnsweredTexts bool
	Handles       []syntax.Handle // to resolve
}

// A Fault is what is wrong with one key of a rule.
type Fault struct {
	Rule int      // from 0
	Key  []string // as a policy file spells it, such as unless, has
	Err  error
}

const maxNameBytes = 100

// Compile returns the set of rules, or else all that is wrong with them. That
// includes an example that a rule gets wrong.
func Compile(rules []Rule) (Set, []Fault) {
	var c compiler
	for _, r := range rules {
		c.add(r)
	}
	if c.faults != nil {
		return Set{}, c.faults
	}
	return c.Set, nil
}

type compiler struct {
	Set    // with the rules before the one in hand
	faults []Fault
}

// check records err, if there is one, against a key such as "unless.has".
func (c *compiler) check(key string, err error) {
	if err != nil {
		c.faults = append(c.faults, Fault{len(c.Rules), strings.Split(key, "."), err})
	}
}

func (c *compiler) add(r Rule) {
	c.check("name", c.nameError(r.Name))
	c.check("then", verdictError(r))
	if (r.Then == Delay) != (r.After > 0) && slices.Contains(verdicts, r.Then) {
		c.check("after", errors.New(`then = "delay" needs a line such as after = "15m", and no other verdict takes one`))
	}
	r.When = c.compile("", r.When)
	if r.Unless != nil {
		r.Unless = new(c.compile("unless.", *r.Unless))
	}
	if c.faults == nil {
		c.tryExamples(r, "matches", r.Matches, true)
		c.tryExamples(r, "passes", r.Passes, false)
	}
	c.Rules = append(c.Rules, r)
}

func (c *compiler) nameError(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New(`a rule needs a line such as name = "money", by which receipts and reports call it`)
	case len(name) > maxNameBytes:
		return fmt.Errorf("it is over the limit of %d bytes", maxNameBytes)
	case slices.ContainsFunc(c.Rules, func(r Rule) bool { return strings.EqualFold(r.Name, name) }):
		return fmt.Errorf("another rule is called %q", name)
	}
	return nil
}

func verdictError(r Rule) error {
	switch {
	case r.Then == "":
		return errors.New(`a rule needs a line then = "send", "delay", "ask" or "refuse"`)
	case r.Then == Send && reflect.ValueOf(r.When).IsZero() && r.Unless == nil:
		return errors.New(`with no condition, this rule would send everything; give it one, or write approval = "none"`)
	}
	return plain.CheckChoice(r.Then, verdicts...)
}

// compile returns conditions ready to be tried. prefix goes before their keys in a fault.
func (c *compiler) compile(prefix string, t Conditions) Conditions {
	var err error
	t.words, err = c.words.add(t.Words)
	c.check(prefix+"words", err)
	t.parentWords, err = c.words.add(t.ParentWords)
	c.check(prefix+"parent-words", err)
	c.Needs.AnsweredTexts = c.Needs.AnsweredTexts || t.ParentWords != nil
	t.pattern, err = compilePattern(t.Pattern)
	c.check(prefix+"pattern", err)
	t.domains, err = parseEach(t.LinksExcept, parseDomain)
	c.check(prefix+"links-except", err)
	t.to, err = parseEach(t.To, plain.ParseAccount)
	c.check(prefix+"to", err)
	for _, account := range t.to {
		if account.IsHandle() {
			c.Needs.Handles = append(c.Needs.Handles, account.Handle())
		}
	}
	_, err = parseEach(t.Collections, parseCollection)
	c.check(prefix+"collections", err)
	c.check(prefix+"kinds", checkChoices(t.Kinds, kinds))
	c.check(prefix+"has", checkChoices(t.Has, features))
	if t.ShorterThan > 0 && t.ShorterThan <= t.LongerThan+1 {
		c.check(prefix+"shorter-than", fmt.Errorf("no text is longer than %d and shorter than %d", t.LongerThan, t.ShorterThan))
	}
	return t
}

// parseEach stops at the first bad entry, since a list may have thousands.
func parseEach[T any](entries []string, parse func(string) (T, error)) (all []T, _ error) {
	for _, entry := range entries {
		parsed, err := parse(entry)
		if err != nil {
			return nil, err
		}
		all = append(all, parsed)
	}
	return all, nil
}

func checkChoices[T ~string](got, choices []T) error {
	for _, name := range got {
		if err := plain.CheckChoice(name, choices...); err != nil {
			return err
		}
	}
	return nil
}

func parseCollection(name string) (syntax.NSID, error) {
	nsid, err := syntax.ParseNSID(name)
	if err != nil {
		return "", fmt.Errorf(`%.80q is not a collection, such as "app.bsky.actor.profile"`, name)
	}
	return nsid, nil
}

// tryExamples judges bare texts. Those show no kind, account or picture, so a rule's
// conditions on such things count as met, and an exception that has one as not.
func (c *compiler) tryExamples(r Rule, key string, examples []string, want bool) {
	r.When = r.When.onText()
	if r.Unless != nil && !reflect.DeepEqual(r.Unless.onText(), *r.Unless) {
		r.Unless = nil
	}
	// An example is also the parent's text, unless the rule looks for other words in the draft.
	if r.When.Words != nil || r.When.Pattern != "" {
		r.When.ParentWords = nil
	} else if examples != nil && r.Unless == nil && reflect.ValueOf(r.When).IsZero() {
		c.check(key, errors.New("examples are texts, and this rule has no condition that a text alone can show"))
		return
	}
	for _, text := range examples {
		w := batchctx.Write{Kind: batchctx.KindReply, Text: text, Facets: richtext.Detect(text)}
		isMet, _ := r.isMetBy(c.read(w, example{})) // An example has the one fact that is left.
		if want && !isMet {
			c.check(key, fmt.Errorf("the rule does not match %.80q", text))
		} else if !want && isMet {
			c.check(key, fmt.Errorf("the rule matches %.80q", text))
		}
	}
}

// onText returns the conditions that a text alone decides.
func (c *Conditions) onText() Conditions {
	only := *c
	only.Kinds, only.Collections, only.To, only.to, only.Stranger = nil, nil, nil, nil, nil
	if !slices.Contains(c.Has, Link) && !slices.Contains(c.Has, Mention) {
		only.Has = nil
	}
	return only
}

// An example answers itself.
type example struct{ Facts }

func (example) AnsweredTexts(w batchctx.Write) ([]string, error) { return []string{w.Text}, nil }
