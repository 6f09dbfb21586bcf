package houserules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Facts is what some conditions need to know beyond the write. A method is called
// only once the rule's other conditions are met.
type Facts interface {
	// AnsweredTexts returns the text of the post that the reply w answers or, for a
	// message, the texts of the messages that it answers.
	AnsweredTexts(w batchctx.Write) ([]string, error)
	// Targets returns everyone that w reaches, other than the account itself.
	Targets(w batchctx.Write) ([]syntax.DID, error)
	// Resolved returns the account that has one of the handles in [Needs].
	Resolved(handle syntax.Handle) (syntax.DID, error)
	// HasWrittenTo reports whether the account has ever written to did.
	HasWrittenTo(did syntax.DID) (bool, error)
}

// What a match quotes is kept in the ledger and shown on a card, so it is bounded.
const (
	maxMarks  = 20
	maxQuotes = 5
)

// A Match is a rule that a write met.
type Match struct {
	*Rule
	// Found is the words and links that met the rule, as they were written. Marks is
	// where those in the write's Text stand, in order. Each holds at most the first few.
	Found []string
	Marks []batchctx.Mark
	// FoundInParent is the words in what the write answers, which someone else wrote.
	FoundInParent []string
}

// Judge returns the rules that w matches. The first of them decides: they come
// strictest first, and of two delays the longer first.
//
// If a rule needs a fact that cannot be had, w must not be sent. The error then
// names each such rule, and the matches are those of the rest.
func (s Set) Judge(w batchctx.Write, facts Facts) ([]Match, error) {
	var matches []Match
	var errs []error
	d := s.read(w, facts)
	for i := range s.Rules {
		r := &s.Rules[i]
		if isMet, err := r.isMetBy(d); err != nil {
			errs = append(errs, fmt.Errorf("the rule %q cannot be judged: %w", r.Name, err))
		} else if isMet {
			matches = append(matches, r.match(d))
		}
	}
	strictness := func(m Match) int { return slices.Index(verdicts, m.Then) }
	slices.SortFunc(matches, func(a, b Match) int {
		return cmp.Or(strictness(b)-strictness(a), cmp.Compare(b.After, a.After), cmp.Compare(a.Name, b.Name))
	})
	return matches, errors.Join(errs...)
}

// isMetBy needs no fact about a write that the rule's exception covers.
func (r *Rule) isMetBy(d *draft) (bool, error) {
	isMet, lacking := r.When.areMetBy(d)
	if !isMet && lacking == nil || r.Unless == nil {
		return isMet, lacking
	}
	isExcepted, err := r.Unless.areMetBy(d)
	if isExcepted {
		return false, nil
	}
	return isMet && err == nil, cmp.Or(lacking, err)
}

// areMetBy tries the conditions that need no facts first, the cheapest of them first.
func (c *Conditions) areMetBy(d *draft) (bool, error) {
	switch {
	case c.Kinds != nil && !slices.Contains(c.Kinds, d.Kind),
		c.Collections != nil && !slices.Contains(c.Collections, d.Collection),
		c.Words != nil && d.words()[c.words] == nil,
		c.ShorterThan > 0 && (d.length() == 0 || d.length() >= c.ShorterThan),
		c.LongerThan > 0 && d.length() <= c.LongerThan,
		c.Has != nil && !slices.ContainsFunc(c.Has, d.has),
		c.LinksExcept != nil && d.linksOutside(c.domains) == nil,
		c.Pattern != "" && d.matchesOf(c.pattern) == nil:
		return false, nil
	}
	for _, condition := range []func(*draft) (bool, error){c.isToAccount, c.isToStranger, c.hasParentWords} {
		if isMet, err := condition(d); !isMet || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *Conditions) hasParentWords(d *draft) (bool, error) {
	if c.ParentWords == nil {
		return true, nil
	}
	found, err := d.parentWords()
	return found[c.parentWords] != nil, err
}

func (c *Conditions) isToAccount(d *draft) (bool, error) {
	if c.To == nil {
		return true, nil
	}
	targets, lacking := d.facts.Targets(d.Write)
	if lacking != nil || len(targets) == 0 {
		return false, lacking
	}
	for _, account := range c.to {
		did, err := account.AsDID()
		if account.IsHandle() {
			did, err = d.facts.Resolved(account.Handle())
		}
		if err == nil && slices.Contains(targets, did) {
			return true, nil
		}
		lacking = cmp.Or(lacking, err)
	}
	return false, lacking
}

func (c *Conditions) isToStranger(d *draft) (bool, error) {
	if c.Stranger == nil {
		return true, nil
	}
	targets, err := d.facts.Targets(d.Write)
	if err != nil || len(targets) == 0 {
		return false, err
	}
	for _, did := range targets {
		if isKnown, err := d.facts.HasWrittenTo(did); err != nil || !isKnown {
			return *c.Stranger, err
		}
	}
	return !*c.Stranger, nil
}

// match says what in d met the rule.
func (r *Rule) match(d *draft) Match {
	found := slices.Clone(d.words()[r.When.words])
	if r.When.Pattern != "" {
		found = append(found, d.matchesOf(r.When.pattern)...)
	}
	if r.When.LinksExcept != nil {
		found = append(found, d.linksOutside(r.When.domains)...)
	}
	m := Match{Rule: r, Found: quotes(found)}
	for _, e := range found {
		if e.inText && len(m.Marks) < maxMarks {
			m.Marks = append(m.Marks, d.Mark(e.start, e.end)...)
		}
	}
	slices.SortFunc(m.Marks, func(a, b batchctx.Mark) int { return a.Start - b.Start })
	if r.When.ParentWords != nil {
		inParent, _ := d.parentWords() // The rule was met, so they were had.
		m.FoundInParent = quotes(inParent[r.When.parentWords])
	}
	return m
}

func quotes(found []excerpt) (all []string) {
	for _, e := range found {
		if len(all) < maxQuotes && !slices.Contains(all, e.quote) {
			all = append(all, e.quote)
		}
	}
	return all
}
