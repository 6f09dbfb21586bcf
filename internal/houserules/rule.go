// Package houserules decides what the owner's rules make of a write: whether it
// is sent, delayed, held for the owner or refused. It also reads the times that
// an owner gives. It does no I/O. docs/house-rules.md describes the rules.
package houserules

import (
	"cmp"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A Verdict is what a rule does with a write that it matches.
type Verdict string

// The verdicts.
const (
	Send   Verdict = "send"
	Delay  Verdict = "delay"
	Ask    Verdict = "ask"
	Refuse Verdict = "refuse"
)

// Verdicts returns them all, the most lenient first.
func Verdicts() []Verdict { return []Verdict{Send, Delay, Ask, Refuse} }

// Compare is positive if v is stricter than other. "" is below every verdict.
func (v Verdict) Compare(other Verdict) int {
	return cmp.Compare(slices.Index(Verdicts(), v), slices.Index(Verdicts(), other))
}

// A Rule matches a write that meets all of When, and not all of Unless.
type Rule struct {
	Name   string
	When   Conditions
	Unless Conditions // if it is zero, there is no exception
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
}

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

// Features returns them all.
func Features() []Feature { return []Feature{Link, Image, Video, Mention, Quote} }
