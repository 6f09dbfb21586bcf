package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"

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
}

// A Report counts what a ledger holds. A post and the gates that go with it, as from
// [batchctx.Item.WithReplies], count as one item. Marshal it with encoding/json.
type Report struct {
	Since  time.Time `json:"since,omitzero"`
	By     string    `json:"by,omitempty"`
	Total  Group     `json:"total"`
	Groups []Group   `json:"groups,omitempty"` // by Value, if By is set
	Shares []Share   `json:"shares,omitempty"` // of the accounts whose repos have been audited
}

// A Group counts the items that share one value of a label, or all of them.
type Group struct {
	Value  string        `json:"value"` // "" for the total, and for what lacks the label
	Items  int           `json:"items"`
	States map[State]int `json:"states"` // with [AsWithdrawn] and [AsEdited] apart from [Rejected]

	Guards  []Coverage `json:"guards"` // lints too, by name
	Removed []Removal  `json:"removed,omitempty"`
	Weaker  []Weakness `json:"weaker,omitempty"`
	Lengths []Bucket   `json:"lengths"` // of the items that have a text

	Skips      int `json:"skips"`
	Messages   int `json:"messages"`   // given to [Ledger.LintMessage]
	Overclaims int `json:"overclaims"` // the Messages that had a finding
}

// A Removal counts the items that were sealed without a guard, for one reason.
type Removal struct {
	Guard  string `json:"guard"`
	Reason string `json:"reason"`
	Items  int    `json:"items"`
}

// A Weakness counts the items that were sealed under a policy that lets more
// through than the default, in one way.
type Weakness struct {
	Guard  string    `json:"guard"`
	What   string    `json:"what"` // such as "only observes", or "has floor 280, not 150"
	Reason string    `json:"reason,omitempty"`
	Until  time.Time `json:"until,omitzero"` // when it ends by itself, if it does
	Items  int       `json:"items"`
}

// A Bucket counts the texts of Min to Max graphemes. The last has no Max.
type Bucket struct {
	Min   int `json:"min"`
	Max   int `json:"max,omitempty"`
	Items int `json:"items"`
	Sent  int `json:"sent"`
}

// Report counts states, refusals, lint findings, coverage and lengths. It reads
// only the period that it covers, and does not lock the ledger meanwhile.
func (l *Ledger) Report(ctx context.Context, opts ReportOptions) (Report, error) {
	r := &reporter{ReportOptions: opts, ctx: ctx, ledger: l, total: newTally("", ""), groups: map[string]*tally{}, policies: map[string]sealedPolicy{}}
	if err := r.read(); err != nil {
		return Report{}, err
	}
	shares, err := l.Shares(ctx, opts.Account, opts.Since)
	report := Report{Since: opts.Since, By: opts.By, Total: r.total.group(r.total), Shares: shares}
	for _, value := range slices.Sorted(maps.Keys(r.groups)) {
		report.Groups = append(report.Groups, r.groups[value].group(r.total))
	}
	return report, err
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

// isAnothers reports whether narrowing to only, which may be "", leaves out what account did.
func isAnothers(account, only syntax.DID) bool { return only != "" && account != "" && account != only }

// A reporter is a Report in the making.
type reporter struct {
	ReportOptions
	ctx      context.Context
	ledger   *Ledger
	total    *tally
	groups   map[string]*tally
	policies map[string]sealedPolicy // by its record, since most seals share one
}

func (r *reporter) read() error {
	store := r.ledger.store()
	if r.Latest <= 0 {
		if err := store.BatchesSince(r.ctx, r.Since, r.addBatch); err != nil {
			return err
		}
		return store.SkipsAndLints(r.ctx, r.Since, r.addEntry)
	}
	for b, err := range store.Newest(r.ctx, r.Account, "", nil) {
		if err != nil || b.Sealed.Before(r.Since) || r.Latest == 0 {
			return err
		}
		r.Latest--
		if err := r.addBatch(b); err != nil {
			return err
		}
	}
	return nil
}

// A sealedPolicy is what a report needs of the policy that a batch was sealed under.
type sealedPolicy struct {
	weaker []Weakness
	// rules is nil if their names cannot be read. Those that matched are counted all the same.
	rules []string
}

func (r *reporter) readPolicy(record jsontext.Value) (known sealedPolicy) {
	p, _, err := policy.Restore(record, nil)
	if err != nil {
		return sealedPolicy{weaker: []Weakness{{Guard: "the policy", What: "is not known", Reason: err.Error()}}}
	}
	for _, w := range p.Weaker() {
		known.weaker = append(known.weaker, Weakness{Guard: w.Guard, What: w.What, Reason: w.Reason, Until: w.Until.UTC()})
	}
	err = p.LoadHouseRules(func(id string) (jsontext.Value, error) {
		rules, err := r.ledger.Note(r.ctx, policy.RulesNote+id)
		return jsontext.Value(rules), err
	})
	if err != nil {
		return known
	}
	for _, rule := range p.HouseRules() {
		known.rules = append(known.rules, policy.RulePrefix+rule.Name)
	}
	return known
}

func (r *reporter) addBatch(b *ledger.Batch) error {
	// The rate guard never sees an undo, and would be called out for it.
	if b.Undo || isAnothers(b.Account, r.Account) {
		return nil
	}
	p, ok := r.policies[string(b.Policy)]
	if !ok {
		p = r.readPolicy(b.Policy)
		r.policies[string(b.Policy)] = p
	}
	for _, i := range b.Counted() {
		if b.Items[i].Decision.ReplacedBy != "" {
			moved, err := ledger.Query(r.ctx, r.ledger.store(), func(tx *ledger.Tx) (bool, error) { return isMoved(tx, b, i) })
			if err != nil {
				return err
			}
			if moved {
				continue
			}
		}
		if err := r.count(b.Items[i].Labels, func(t *tally) { t.addItem(b, i, countedAs(b, i, r.ledger.Now()), p) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *reporter) addEntry(e *ledger.Entry) error {
	if isAnothers(e.Account, r.Account) {
		return nil
	}
	return r.count(e.Labels, func(t *tally) {
		if e.Type == ledger.TypeSkip {
			t.Skips++
			return
		}
		t.Messages++
		if slices.ContainsFunc(e.Checks, func(r batchctx.Result) bool { return len(r.Violations) > 0 }) {
			t.Overclaims++
		}
	})
}

// count adds something to the total, and to the group that its labels put it in.
func (r *reporter) count(labels map[string]string, add func(*tally)) error {
	add(r.total)
	if r.By == "" {
		return nil
	}
	value := labels[r.By]
	if r.groups[value] == nil {
		if len(r.groups) == maxGroups {
			return fmt.Errorf("label %q has more than %d values; report by another, or export the history", r.By, maxGroups)
		}
		r.groups[value] = newTally(value, fmt.Sprintf(" where %s is %q", r.By, value))
	}
	add(r.groups[value])
	return nil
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
	for _, s := range append(States(), AsWithdrawn, AsEdited) {
		t.States[s] = 0
	}
	for n := 0; n < richtext.PostGraphemes; n += bucketWidth {
		t.Lengths = append(t.Lengths, Bucket{Min: n + 1, Max: n + bucketWidth})
	}
	t.Lengths = append(t.Lengths, Bucket{Min: richtext.PostGraphemes + 1})
	return t
}

func (t *tally) addItem(b *ledger.Batch, i int, state State, p sealedPolicy) {
	w := b.Items[i].Read(b.Account)
	t.Items++
	t.States[state]++
	if state == Sent || state == Unknown {
		t.out[w.Kind]++
	}
	if length := richtext.Length(w.Text); length > 0 {
		bucket := &t.Lengths[min((length-1)/bucketWidth, len(t.Lengths)-1)]
		bucket.Items++
		if state == Sent {
			bucket.Sent++
		}
	}
	for _, r := range withEveryRule(b.Items[i].Checks, p.rules) {
		t.guard(r.Guard).add(r, i, w.Kind)
	}
	for guard, reason := range b.Removed {
		t.guard(guard)
		t.removed[Removal{Guard: guard, Reason: reason}]++
	}
	for _, weakness := range p.weaker {
		t.weaker[weakness]++
	}
}

func (t *tally) group(total *tally) Group {
	g := t.Group
	g.Guards = t.coverage(total)
	for w, n := range t.weaker {
		w.Items = n
		g.Weaker = append(g.Weaker, w)
	}
	slices.SortFunc(g.Weaker, func(a, b Weakness) int {
		return cmp.Or(cmp.Compare(a.Guard, b.Guard), cmp.Compare(a.What, b.What), cmp.Compare(a.Reason, b.Reason), a.Until.Compare(b.Until))
	})
	for r, n := range t.removed {
		r.Items = n
		g.Removed = append(g.Removed, r)
	}
	slices.SortFunc(g.Removed, func(a, b Removal) int {
		return cmp.Or(cmp.Compare(a.Guard, b.Guard), cmp.Compare(a.Reason, b.Reason))
	})
	return g
}
