package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// AllRules names the result that says which items the house rules judged. Each rule
// that matches has a result of its own, named RulePrefix and its name.
const (
	AllRules   = "house rules"
	RulePrefix = "rule "
)

// Gather looks up what p's guards and rules will ask about the writes that are due.
func (p *Policy) Gather(ctx context.Context, f *lookup.Finder, account syntax.DID, writes []batchctx.Write, due []int, needs batchctx.Need) lookup.Findings {
	wanted := p.house.set.Needs()
	var convos []string
	for _, w := range writes {
		if wanted.Answered && w.Kind == batchctx.KindMessage && slices.Contains(due, w.Index) {
			convos = append(convos, w.Convo)
		}
	}
	if wanted.Answered {
		needs |= batchctx.NeedParents
	}
	f.GatherForRules(ctx, wanted.Handles, convos)
	return f.Gather(ctx, account, writes, due, needs)
}

// runHouseRules judges each write that is due.
func (p *Policy) runHouseRules(f *facts) []batchctx.Result {
	set, err := p.HouseRules()
	if set == nil && err == nil {
		return nil
	}
	all := batchctx.Result{Guard: AllRules}
	var matched []batchctx.Result
	for _, w := range f.Writes {
		if !slices.Contains(f.Due, w.Index) {
			continue
		}
		matches, undecided := set.Judge(w, ruleFacts{f})
		if undecided = cmp.Or(err, undecided); undecided != nil {
			all.Fail(w, undecided)
		} else {
			all.Pass(w)
		}
		for _, m := range matches {
			name := RulePrefix + m.Rule
			i := slices.IndexFunc(matched, func(r batchctx.Result) bool { return r.Guard == name })
			if i < 0 {
				i, matched = len(matched), append(matched, batchctx.Result{Guard: name, Measured: f.Due})
			}
			r, v := &matched[i], findingOf(name, m, w)
			if m.Verdict == houserules.Refuse {
				r.Violations = append(r.Violations, v)
			} else {
				r.Rulings = append(r.Rulings, batchctx.Ruling{Violation: v, Then: string(m.Verdict), Rule: m.Rule, Seconds: m.After.Seconds()})
			}
		}
	}
	return append([]batchctx.Result{all}, matched...)
}

// findingOf words a match for the agent and for the owner.
func findingOf(guard string, m houserules.Match, w batchctx.Write) batchctx.Violation {
	var because string
	switch {
	case len(m.Found) > 0:
		because = ", because it has " + quoted(m.Found)
	case len(m.FoundInParent) > 0:
		because = ", because what it answers has " + quoted(m.FoundInParent)
	}
	var forAgent, forOwner string
	switch m.Verdict {
	case houserules.Refuse:
		forAgent, forOwner = "is not allowed", "does not allow it"
	case houserules.Ask:
		forAgent, forOwner = "waits for the owner", "holds it"
	case houserules.Delay:
		forAgent, forOwner = "is delayed by "+plain.Duration(m.After), "delays it by "+plain.Duration(m.After)
	case houserules.Send:
		forAgent, forOwner = "needs no approval", "lets it go"
	}
	message := fmt.Sprintf("%s %s%s", w, forAgent, because)
	if m.Advice != "" {
		message += "; " + m.Advice
	} else if m.Verdict == houserules.Refuse {
		message += "; change it, or drop it"
	}
	return batchctx.Violation{
		Guard: guard, Items: []int{w.Index}, Message: plain.Line(message), Marks: m.Marks,
		Owner: batchctx.Say("Your rule “", m.Rule, "” ", forOwner, because, "."),
	}
}

func quoted(words []string) string {
	var all []string
	for _, word := range words {
		all = append(all, fmt.Sprintf("%.80q", word))
	}
	return plain.List(all)
}

// ruleFacts implements [houserules.Facts].
type ruleFacts struct{ facts *facts }

func (r ruleFacts) Answered(w batchctx.Write) ([]string, error) {
	if w.Kind == batchctx.KindMessage {
		return r.facts.AnsweredMessages(w)
	}
	parent, err := r.facts.Post(w.Parent.URI)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		return nil, fmt.Errorf("%s: %w", w.Parent.URI, batchctx.ErrNotYet)
	}
	return []string{parent.Text}, nil
}

func (r ruleFacts) Reached(w batchctx.Write) ([]syntax.DID, error) { return r.facts.Targets(w) }

func (r ruleFacts) Resolve(handle syntax.Handle) (syntax.DID, error) { return r.facts.Resolved(handle) }

func (r ruleFacts) HasWrittenTo(did syntax.DID) (bool, error) {
	return r.facts.tx.HasWrittenTo(r.facts.Batch.Account, did)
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

// AfterQuietHours returns t, or the end of the quiet hours that it falls in.
func (p *Policy) AfterQuietHours(t time.Time) time.Time {
	return p.QuietHours.Next(t, p.Timezone).UTC()
}
