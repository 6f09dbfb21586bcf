package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// AllRules names the result that says which items the house rules judged. Each rule
// that matches has a result of its own, named RulePrefix and its name.
const (
	AllRules   = "house rules"
	RulePrefix = "rule "
)

// runHouseRules judges each write that is due.
func (p *Policy) runHouseRules(f *facts) []batchctx.Result {
	if p.rules.id == "" {
		return nil
	}
	results := []batchctx.Result{{Guard: AllRules}}
	for _, w := range f.Writes {
		if !slices.Contains(f.Due, w.Index) {
			continue
		}
		matches, err := p.rules.Judge(w, f)
		if p.rules.isLacking() {
			err = errors.New("the house rules that the batch was sealed under have not been loaded")
		}
		if err != nil {
			results[0].Fail(w, err)
		} else {
			results[0].Pass(w)
		}
		for _, m := range matches {
			v := findingOf(m, w)
			i := slices.IndexFunc(results, func(r batchctx.Result) bool { return r.Guard == v.Guard })
			if i < 0 {
				i, results = len(results), append(results, batchctx.Result{Guard: v.Guard, Measured: f.Due})
			}
			if r := &results[i]; m.Then == houserules.Refuse {
				r.Violations = append(r.Violations, v)
			} else {
				r.Rulings = append(r.Rulings, batchctx.Ruling{Violation: v, Then: string(m.Then), Rule: m.Name, Seconds: m.After.Seconds()})
			}
		}
	}
	return results
}

// findingOf words a match for the agent and for the owner.
func findingOf(m houserules.Match, w batchctx.Write) batchctx.Violation {
	forAgent, forOwner := outcomeOf(*m.Rule)
	message := fmt.Sprintf("%s %s%s", w, forAgent, because(m, "%.80q"))
	if m.Advice != "" {
		message += "; " + m.Advice
	} else if m.Then == houserules.Refuse {
		message += "; change it, or drop it"
	}
	return batchctx.Violation{
		Guard: RulePrefix + m.Name, Items: []int{w.Index}, Message: plain.Line(message), Marks: m.Marks,
		Owner: batchctx.Say("Your rule “", m.Name, "” ", forOwner, because(m, "“%.80s”"), "."),
	}
}

// because names the words that met a rule, if any, each in the format quote.
func because(m houserules.Match, quote string) string {
	where, words := "it", m.Found
	if len(words) == 0 {
		where, words = "what it answers", m.FoundInParent
	}
	if len(words) == 0 {
		return ""
	}
	var all []string
	for _, word := range words {
		all = append(all, fmt.Sprintf(quote, word))
	}
	return ", because " + where + " has " + plain.List(all)
}

// A Hold is what keeps a write that the guards allow from going out at once.
type Hold struct {
	Ask   bool          // it needs the owner's approval
	Delay time.Duration // the time in which the owner can object, if it does not
	Rule  string        // the house rule that decided either
}

// Stricter returns the stricter of h and other.
func (h Hold) Stricter(other Hold) Hold {
	switch {
	case h.Ask && other.Ask:
		return Hold{Ask: true, Rule: cmp.Or(h.Rule, other.Rule)}
	case h.Ask, !other.Ask && h.Delay >= other.Delay:
		return h
	}
	return other
}

// HoldFor says what p makes of w, given the results of [Policy.Run]. Approval decides
// only where no house rule matches.
func (p *Policy) HoldFor(account syntax.DID, w batchctx.Write, results []batchctx.Result) Hold {
	hold, isRuled := Hold{Ask: p.AlwaysAsks}, false
	for _, r := range results {
		for _, ruling := range r.Rulings {
			if len(ruling.Items) > 0 && !slices.Contains(ruling.Items, w.Index) {
				continue
			}
			isRuled = isRuled || ruling.Rule != ""
			delay := time.Duration(ruling.Seconds * float64(time.Second))
			hold = hold.Stricter(Hold{Ask: ruling.Then == batchctx.ThenAsk, Delay: delay, Rule: ruling.Rule})
		}
	}
	if !isRuled && p.needsApproval(account, w) {
		return hold.Stricter(Hold{Ask: true})
	}
	return hold
}

// needsApproval reports whether p.Approval makes w wait for the owner.
//
// ApproveAddressed covers more than w.Addressed does: messages, and posts that
// answer, mention or quote someone else or are in their thread.
func (p *Policy) needsApproval(account syntax.DID, w batchctx.Write) bool {
	if p.Approval != ApproveAddressed {
		return p.Approval == ApproveAll
	}
	named := []string{w.Parent.URI.Authority().String(), w.Root.URI.Authority().String(), w.Quote.URI.Authority().String()}
	for _, f := range w.Facets {
		named = append(named, f.Mention)
	}
	return w.Kind == batchctx.KindMessage ||
		slices.ContainsFunc(named, func(name string) bool { return name != "" && name != account.String() })
}

// MayHold reports whether p can keep a write that it allows from going out at once.
func (p *Policy) MayHold() bool {
	guardAsks := func(g guard) bool { return g.mode == Ask }
	ruleHolds := func(r houserules.Rule) bool { return r.Then == houserules.Ask || r.Then == houserules.Delay }
	return p.Approval != ApproveNone || p.hasQuietHours() || slices.ContainsFunc(p.guards, guardAsks) || slices.ContainsFunc(p.rules.Rules, ruleHolds)
}

func (p *Policy) hasQuietHours() bool { return p.QuietHours != houserules.QuietHours{} }

// AfterQuietHours returns t, or the end of the quiet hours that it falls in.
func (p *Policy) AfterQuietHours(t time.Time) time.Time {
	return p.QuietHours.Next(t, p.Timezone).UTC()
}
