package houserules

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

const (
	maxRules     = 500
	maxNameBytes = 100
)

// A Set is rules that are ready to judge. It never changes, so it is safe for
// concurrent use. A nil Set has no rules.
type Set struct {
	rules   []compiled
	words   dictionary // of all the rules, so that a text is read once
	needs   Needs
	mayHold bool
}

type compiled struct {
	Rule
	when, unless *test // unless may be nil
}

// A test is Conditions, ready to be tried.
type test struct {
	Conditions
	words, parentWords listID
	pattern            *regexp.Regexp
	domains            []string
	to                 []syntax.AtIdentifier
}

// A Fault is what is wrong with one key of a rule.
type Fault struct {
	Rule int      // from 0
	Key  []string // as a policy file spells it, such as unless, has
	Err  error
}

// Compile returns the set of rules, or else all that is wrong with them. That
// includes an example that a rule gets wrong.
func Compile(rules []Rule) (*Set, []Fault) {
	if len(rules) == 0 {
		return nil, nil
	}
	if len(rules) > maxRules {
		return nil, []Fault{{Rule: maxRules, Err: fmt.Errorf("a policy holds at most %d rules", maxRules)}}
	}
	c := compiler{set: &Set{}}
	for i, r := range rules {
		c.rule = i
		c.add(r)
	}
	if c.faults == nil {
		c.tryExamples()
	}
	if c.faults != nil {
		return nil, c.faults
	}
	return c.set, nil
}

type compiler struct {
	set    *Set
	rule   int // the one in hand
	faults []Fault
}

// check records err, if there is one, against a key such as "unless.has".
func (c *compiler) check(key string, err error) {
	if err != nil {
		c.faults = append(c.faults, Fault{c.rule, strings.Split(key, "."), err})
	}
}

func (c *compiler) add(r Rule) {
	c.check("name", c.nameError(r.Name))
	c.check("then", verdictError(r))
	if (r.Then == Delay) != (r.After > 0) {
		c.check("after", errors.New(`then = "delay" needs a line such as after = "15m", and no other verdict takes one`))
	}
	next := compiled{Rule: r, when: c.test("", r.When)}
	if !r.Unless.isZero() {
		next.unless = c.test("unless.", r.Unless)
	}
	c.set.rules = append(c.set.rules, next)
	c.set.mayHold = c.set.mayHold || r.Then == Ask || r.Then == Delay
}

func (c *compiler) nameError(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New(`a rule needs a line such as name = "money", by which receipts and reports call it`)
	case len(name) > maxNameBytes:
		return fmt.Errorf("it is over the limit of %d bytes", maxNameBytes)
	case slices.ContainsFunc(c.set.rules, func(r compiled) bool { return strings.EqualFold(r.Name, name) }):
		return fmt.Errorf("another rule is called %q", name)
	}
	return nil
}

func verdictError(r Rule) error {
	if r.Then == "" {
		return errors.New(`a rule needs a line then = "send", "delay", "ask" or "refuse"`)
	}
	if r.Then == Send && r.When.isZero() && r.Unless.isZero() {
		return errors.New(`with no condition, this rule would send everything; give it one, or write approval = "none"`)
	}
	return choiceError(r.Then, Verdicts())
}

func choiceError[T ~string](got T, choices []T) error {
	if slices.Contains(choices, got) {
		return nil
	}
	return fmt.Errorf("there is no choice %.40q; %s", got, plain.Suggest(string(got), choices))
}

func (c Conditions) isZero() bool { return reflect.ValueOf(c).IsZero() }

// test compiles conditions. prefix goes before their keys in a fault.
func (c *compiler) test(prefix string, conditions Conditions) *test {
	t := &test{Conditions: conditions}
	var err error
	t.words, err = c.set.words.add(t.Words)
	c.check(prefix+"words", err)
	t.parentWords, err = c.set.words.add(t.ParentWords)
	c.check(prefix+"parent-words", err)
	t.pattern, err = compilePattern(t.Pattern)
	c.check(prefix+"pattern", err)
	for _, entry := range t.LinksExcept {
		domain, err := parseDomain(entry)
		c.check(prefix+"links-except", err)
		t.domains = append(t.domains, domain)
	}
	for _, entry := range t.To {
		account, err := parseAccount(entry)
		c.check(prefix+"to", err)
		t.to = append(t.to, account)
	}
	for _, kind := range t.Kinds {
		c.check(prefix+"kinds", choiceError(kind, []batchctx.Kind{
			batchctx.KindPost, batchctx.KindReply, batchctx.KindMessage, batchctx.KindRepost,
			batchctx.KindLike, batchctx.KindFollow, batchctx.KindDelete, batchctx.KindRecord,
		}))
	}
	for _, feature := range t.Has {
		c.check(prefix+"has", choiceError(feature, Features()))
	}
	for _, collection := range t.Collections {
		if _, err := syntax.ParseNSID(collection); err != nil {
			c.check(prefix+"collections", fmt.Errorf(`%.80q is not a collection, such as "app.bsky.actor.profile"`, collection))
		}
	}
	if t.ShorterThan > 0 && t.ShorterThan <= t.LongerThan+1 {
		c.check(prefix+"shorter-than", fmt.Errorf("no text is longer than %d and shorter than %d", t.LongerThan, t.ShorterThan))
	}
	c.set.needs.add(t)
	return t
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	// In TOML's double quotes, \b is a backspace, and the pattern would never match.
	if strings.Contains(pattern, "\b") {
		return nil, errors.New(`put a pattern with \b in single quotes, as in '\bsale\b'`)
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%.200s", plain.Line(err.Error()))
	}
	if re.MatchString("") {
		return nil, errors.New("it matches even an empty text; make some part of it required")
	}
	return re, nil
}

func parseAccount(s string) (syntax.AtIdentifier, error) {
	name := strings.TrimSpace(asSeen(s).text)
	name = strings.TrimPrefix(strings.TrimPrefix(name, "https://bsky.app/profile/"), "@")
	account, err := syntax.ParseAtIdentifier(name)
	if err != nil {
		return "", fmt.Errorf("%.80q is not a DID or a handle", s)
	}
	return account.Normalize(), nil
}
