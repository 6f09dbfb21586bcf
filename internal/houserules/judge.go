package houserules

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Facts is what some conditions need to know beyond the write. A method is called
// only if [Set.Needs] names it, and only once the rule's other conditions are met.
type Facts interface {
	// Answered returns the text of the post that the reply w answers or, for a
	// message, the texts of the messages that it answers.
	Answered(w batchctx.Write) ([]string, error)
	// Reached returns everyone that w reaches, other than the account itself.
	Reached(w batchctx.Write) ([]syntax.DID, error)
	// Resolve returns the account that has one of the handles in [Needs].
	Resolve(handle syntax.Handle) (syntax.DID, error)
	// HasWrittenTo reports whether the account has ever written to did.
	HasWrittenTo(did syntax.DID) (bool, error)
}

// Needs says which methods of [Facts] a set may call.
type Needs struct {
	Answered, Reached, HasWrittenTo bool
	Handles                         []syntax.Handle // to Resolve
}

// Needs returns the facts to have ready for [Set.Judge].
func (s *Set) Needs() Needs {
	if s == nil {
		return Needs{}
	}
	return s.needs
}

func (n *Needs) add(t *test) {
	n.Answered = n.Answered || t.ParentWords != nil
	n.Reached = n.Reached || t.To != nil || t.Stranger != nil
	n.HasWrittenTo = n.HasWrittenTo || t.Stranger != nil
	for _, account := range t.to {
		if handle, err := account.AsHandle(); err == nil && !slices.Contains(n.Handles, handle) {
			n.Handles = append(n.Handles, handle)
		}
	}
}

// Rules returns the rules that s was made of. The caller must not change their lists.
func (s *Set) Rules() (rules []Rule) {
	if s == nil {
		return nil
	}
	for _, r := range s.rules {
		rules = append(rules, r.Rule)
	}
	return rules
}

// MayHold reports whether some rule asks the owner or delays.
func (s *Set) MayHold() bool { return s != nil && s.mayHold }

// A Match is a rule that a write met.
type Match struct {
	Rule    string
	Verdict Verdict
	After   time.Duration // of a Delay
	Advice  string

	// Found is the words and links that met the rule, as they were written. Marks is
	// where those in the write's Text stand, in order. Each holds at most the first few.
	Found []string
	Marks []batchctx.Mark
	// FoundInParent is the words in what the write answers, which someone else wrote.
	FoundInParent []string
}

// An Undecided is the error of a rule that lacked a fact.
type Undecided struct {
	Rule string
	Err  error
}

func (u *Undecided) Error() string {
	return `the rule "` + u.Rule + `" cannot be judged: ` + u.Err.Error()
}

func (u *Undecided) Unwrap() error { return u.Err }

// Judge returns the rules that w matches. The first of them decides: they come
// strictest first, and of two delays the longer first.
//
// If a rule needs a fact that cannot be had, w must not be sent. The error then
// joins an [*Undecided] for each such rule, and the matches are those of the rest.
func (s *Set) Judge(w batchctx.Write, facts Facts) ([]Match, error) {
	if s == nil {
		return nil, nil
	}
	var matches []Match
	var errs []error
	d := s.read(w, facts)
	for i := range s.rules {
		r := &s.rules[i]
		m, matched, err := r.match(d)
		if err != nil {
			errs = append(errs, &Undecided{r.Name, err})
		} else if matched {
			matches = append(matches, m)
		}
	}
	slices.SortFunc(matches, func(a, b Match) int {
		return cmp.Or(b.Verdict.Compare(a.Verdict), cmp.Compare(b.After, a.After), cmp.Compare(a.Rule, b.Rule))
	})
	return matches, errors.Join(errs...)
}

// match returns an error only if the fact that it lacks could change the result.
func (r *compiled) match(d *draft) (Match, bool, error) {
	met, lacking := r.when.holds(d)
	if !met && lacking == nil {
		return Match{}, false, nil
	}
	if r.unless != nil {
		excepted, err := r.unless.holds(d)
		if excepted {
			return Match{}, false, nil
		}
		lacking = cmp.Or(lacking, err)
	}
	if lacking != nil {
		return Match{}, false, lacking
	}
	return r.describe(d), true, nil
}

// holds tries the conditions that need no facts first, the cheapest of them first.
func (t *test) holds(d *draft) (bool, error) {
	switch {
	case t.Kinds != nil && !slices.Contains(t.Kinds, d.Kind),
		t.Collections != nil && !slices.Contains(t.Collections, d.Collection),
		t.Words != nil && d.words()[t.words] == nil,
		t.ShorterThan > 0 && (d.length() == 0 || d.length() >= t.ShorterThan),
		t.LongerThan > 0 && d.length() <= t.LongerThan,
		t.Has != nil && !slices.ContainsFunc(t.Has, d.has),
		t.LinksExcept != nil && d.linksOutside(t.domains) == nil,
		t.pattern != nil && d.matchesOf(t.pattern) == nil:
		return false, nil
	}
	var lacking error
	for _, condition := range []func(*draft) (bool, error){t.holdsOfParent, t.holdsOfAccounts, t.holdsOfStrangers} {
		met, err := condition(d)
		if !met && err == nil {
			return false, nil
		}
		lacking = cmp.Or(lacking, err)
	}
	return lacking == nil, lacking
}

func (t *test) holdsOfParent(d *draft) (bool, error) {
	if t.ParentWords == nil {
		return true, nil
	}
	found, err := d.parentWords()
	return found[t.parentWords] != nil, err
}

func (t *test) holdsOfAccounts(d *draft) (bool, error) {
	if t.To == nil {
		return true, nil
	}
	reached, err := d.reached()
	if err != nil || len(reached) == 0 {
		return false, err
	}
	var lacking error
	for _, account := range t.to {
		did, err := d.resolve(account)
		if err == nil && slices.Contains(reached, did) {
			return true, nil
		}
		lacking = cmp.Or(lacking, err)
	}
	return false, lacking
}

func (t *test) holdsOfStrangers(d *draft) (bool, error) {
	if t.Stranger == nil {
		return true, nil
	}
	reached, err := d.reached()
	if err != nil || len(reached) == 0 {
		return false, err
	}
	for _, did := range reached {
		known, err := d.facts.HasWrittenTo(did)
		if err != nil {
			return false, err
		}
		if !known {
			return *t.Stranger, nil
		}
	}
	return !*t.Stranger, nil
}

// What a match quotes is kept in the ledger and shown on a card, so it is bounded.
const (
	maxMarks      = 20
	maxQuotes     = 5
	maxQuoteRunes = 80
)

// describe returns the match of a rule that d has met.
func (r *compiled) describe(d *draft) Match {
	m := Match{Rule: r.Name, Verdict: r.Then, After: r.After, Advice: r.Advice}
	var found []excerpt
	if r.when.Words != nil {
		found = append(found, d.words()[r.when.words]...)
	}
	if r.when.pattern != nil {
		found = append(found, d.matchesOf(r.when.pattern)...)
	}
	if r.when.LinksExcept != nil {
		found = append(found, d.linksOutside(r.when.domains)...)
	}
	m.Found = quotes(found)
	for _, e := range found {
		if e.inText && len(m.Marks) < maxMarks {
			m.Marks = append(m.Marks, d.Mark(e.start, e.end)...)
		}
	}
	slices.SortFunc(m.Marks, func(a, b batchctx.Mark) int { return cmp.Compare(a.Start, b.Start) })
	if r.when.ParentWords != nil {
		inParent, _ := d.parentWords() // The rule was met, so they were had.
		m.FoundInParent = quotes(inParent[r.when.parentWords])
	}
	return m
}

func quotes(found []excerpt) (all []string) {
	for _, e := range found {
		quote := e.quote
		if runes := []rune(quote); len(runes) > maxQuoteRunes {
			quote = string(runes[:maxQuoteRunes]) + "…"
		}
		if len(all) < maxQuotes && !slices.Contains(all, quote) {
			all = append(all, quote)
		}
	}
	return all
}
