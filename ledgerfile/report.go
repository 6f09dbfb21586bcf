package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

const (
	// maxGroups keeps a label that differs on every item from filling memory.
	maxGroups = 1000
	// bucketWidth puts the ends of buckets at the default floor and the cap.
	bucketWidth = 30
)

// ReportOptions narrows and splits a [Report]. The zero value covers everything.
type ReportOptions struct {
	Since time.Time // leaves out batches sealed, and skips made, before it
	By    string    // the key of a label, which may have up to 1,000 values
	// Latest, if above zero, keeps only so many of the newest batches, and counts
	// no skips or messages. Such a report does not slow as the ledger grows.
	Latest int
	// Account, if set, leaves out what other accounts wrote or skipped.
	Account syntax.DID

	_ struct{}
}

// A Report counts what a ledger holds. Marshal it with encoding/json.
type Report struct {
	Since  time.Time `json:"since,omitzero"`
	By     string    `json:"by,omitempty"`
	Total  Group     `json:"total"`
	Groups []Group   `json:"groups,omitempty"` // by Value, if By is set
	Shares []Share   `json:"shares,omitempty"` // of the accounts whose repos have been audited

	_ struct{}
}

// A Group counts the items that share one value of a label, or all of them.
type Group struct {
	Value  string        `json:"value"` // "" for the total, and for what lacks the label
	Items  int           `json:"items"`
	States map[State]int `json:"states"`

	Guards  []Coverage `json:"guards"` // lints too, by name
	Removed []Removal  `json:"removed,omitempty"`
	Weaker  []Weakness `json:"weaker,omitempty"`
	Lengths []Bucket   `json:"lengths"` // of the items that have a text

	Skips      int `json:"skips"`
	Messages   int `json:"messages"`   // given to [Ledger.LintMessage]
	Overclaims int `json:"overclaims"` // the Messages that had a finding

	_ struct{}
}

// A Removal counts the items that were sealed without a guard, for one reason.
type Removal struct {
	Guard  string `json:"guard"`
	Reason string `json:"reason"`
	Items  int    `json:"items"`

	_ struct{}
}

// A Bucket counts the texts of Min to Max graphemes. The last has no Max.
type Bucket struct {
	Min   int `json:"min"`
	Max   int `json:"max,omitempty"`
	Items int `json:"items"`
	Sent  int `json:"sent"`

	_ struct{}
}

// Report counts states, refusals, lint findings, coverage and lengths. It reads
// only the period that it covers, and does not lock the ledger meanwhile.
func (l *Ledger) Report(ctx context.Context, opts ReportOptions) (Report, error) {
	r := &reporter{account: opts.Account, by: opts.By, now: l.Now(), total: newTally("", ""), groups: map[string]*tally{}, weak: weaknesses{}}
	r.rules = ruleNames{byPolicy: map[string][]string{}, load: func(id string) (jsontext.Value, error) {
		record, err := l.Note(ctx, policy.RulesNote+id)
		return jsontext.Value(record), err
	}}
	var err error
	if opts.Latest > 0 {
		err = l.latest(ctx, opts, r.addBatch)
	} else if err = l.ledger().BatchesBetween(ctx, opts.Since, time.Time{}, r.addBatch); err == nil {
		err = l.skipsAndMessages(ctx, opts.Since, r.addEntry)
	}
	if err != nil {
		return Report{}, err
	}
	report := Report{Since: opts.Since, By: opts.By, Total: r.total.group(r.total)}
	for _, value := range slices.Sorted(maps.Keys(r.groups)) {
		report.Groups = append(report.Groups, r.groups[value].group(r.total))
	}
	report.Shares, err = l.Shares(ctx, opts.Account, opts.Since)
	return report, err
}

// latest visits the newest opts.Latest batches.
func (l *Ledger) latest(ctx context.Context, opts ReportOptions, visit func(*ledger.Batch) error) (failure error) {
	left := opts.Latest
	err := l.ledger().Older(ctx, opts.Account, "", "", func(b *ledger.Batch, _ time.Time) bool {
		if b.Sealed.Before(opts.Since) {
			return false
		}
		left--
		failure = visit(b)
		return left > 0 && failure == nil
	})
	return cmp.Or(err, failure)
}

// isAnothers reports whether narrowing to only, which may be "", leaves out what account did.
func isAnothers(account, only syntax.DID) bool { return only != "" && account != "" && account != only }

// A reporter is a Report in the making.
type reporter struct {
	account syntax.DID
	by      string
	now     time.Time
	total   *tally
	groups  map[string]*tally
	weak    weaknesses
	rules   ruleNames
}

func (r *reporter) addBatch(b *ledger.Batch) error {
	// The rate guard never sees an undo, and would be called out for it.
	if b.Undo || isAnothers(b.Account, r.account) {
		return nil
	}
	for _, it := range newReceipt(b, r.now).Items {
		if err := r.count(it.Labels, func(t *tally) { t.addItem(b, it, r.weak.of(b), r.rules.of(b)) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *reporter) addEntry(e *ledger.Entry) error {
	if isAnothers(e.Account, r.account) {
		return nil
	}
	if e.Type == ledger.TypeSkip {
		return r.count(e.Labels, func(t *tally) { t.Skips++ })
	}
	return r.count(e.Labels, func(t *tally) { t.addMessage(e) })
}

// count adds something to the total, and to the group that its labels put it in.
func (r *reporter) count(labels map[string]string, add func(*tally)) error {
	add(r.total)
	if r.by == "" {
		return nil
	}
	value := labels[r.by]
	if r.groups[value] == nil {
		if len(r.groups) == maxGroups {
			return fmt.Errorf("label %q has more than %d values; report by another, or export the history", r.by, maxGroups)
		}
		r.groups[value] = newTally(value, fmt.Sprintf(" where %s is %q", r.by, value))
	}
	add(r.groups[value])
	return nil
}

// Callouts returns every [Coverage.Callout], those of the groups first.
func (r Report) Callouts() []string {
	var all []string
	for _, g := range append(slices.Clip(r.Groups), r.Total) {
		for _, c := range g.Guards {
			if c.Callout != "" {
				all = append(all, c.Callout)
			}
		}
	}
	return all
}

// tally is a Group in the making.
type tally struct {
	Group
	where   string                // names the group in a call-out
	out     map[batchctx.Kind]int // the items that went out, or may have
	guards  map[string]*guardTally
	removed map[Removal]int
	weaker  map[Weakness]int
}

func newTally(value, where string) *tally {
	t := &tally{
		Group: Group{Value: value, States: map[State]int{}}, where: where,
		out: map[batchctx.Kind]int{}, guards: map[string]*guardTally{}, removed: map[Removal]int{}, weaker: map[Weakness]int{},
	}
	for _, s := range States() {
		t.States[s] = 0
	}
	for n := 0; n < richtext.PostGraphemes; n += bucketWidth {
		t.Lengths = append(t.Lengths, Bucket{Min: n + 1, Max: n + bucketWidth})
	}
	t.Lengths = append(t.Lengths, Bucket{Min: richtext.PostGraphemes + 1})
	return t
}

func (t *tally) addItem(b *ledger.Batch, it ReceiptItem, weaker []Weakness, rules []string) {
	for _, w := range weaker {
		t.weaker[w]++
	}
	t.Items++
	t.States[it.State]++
	if it.State == Sent || it.State == Unknown {
		t.out[it.Kind]++
	}
	if it.Length > 0 {
		bucket := &t.Lengths[min((it.Length-1)/bucketWidth, len(t.Lengths)-1)]
		bucket.Items++
		if it.State == Sent {
			bucket.Sent++
		}
	}
	for _, r := range withEveryRule(b.Items[it.Index].Checks, rules) {
		t.guard(r.Guard).add(r, it)
	}
	for guard, reason := range b.Removed {
		t.guard(guard)
		t.removed[Removal{Guard: guard, Reason: reason}]++
	}
}

func (t *tally) addMessage(e *ledger.Entry) {
	t.Messages++
	if slices.ContainsFunc(e.Checks, func(r batchctx.Result) bool { return len(r.Violations) > 0 }) {
		t.Overclaims++
	}
}

func (t *tally) group(total *tally) Group {
	g := t.Group
	g.Guards, g.Weaker = t.coverage(total), countedWeaknesses(t.weaker)
	for r, n := range t.removed {
		r.Items = n
		g.Removed = append(g.Removed, r)
	}
	slices.SortFunc(g.Removed, func(a, b Removal) int {
		return cmp.Or(cmp.Compare(a.Guard, b.Guard), cmp.Compare(a.Reason, b.Reason))
	})
	return g
}
