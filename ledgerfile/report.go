package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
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

	_ struct{}
}

// A Report counts what a ledger holds. Marshal it with encoding/json.
type Report struct {
	Since  time.Time `json:"since,omitzero"`
	By     string    `json:"by,omitempty"`
	Total  Group     `json:"total"`
	Groups []Group   `json:"groups,omitempty"` // by Value, if By is set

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

// Report counts states, refusals, lint findings, coverage and lengths. It
// streams the ledger, holding only unfinished batches, and does not lock it
// meanwhile.
func (l *Ledger) Report(ctx context.Context, opts ReportOptions) (Report, error) {
	total, groups := newTally("", ""), map[string]*tally{}
	weak := weaknesses{}
	count := func(labels map[string]string, add func(*tally)) error {
		add(total)
		if opts.By == "" {
			return nil
		}
		value := labels[opts.By]
		if groups[value] == nil {
			if len(groups) == maxGroups {
				return fmt.Errorf("label %q has more than %d values; report by another, or export the history", opts.By, maxGroups)
			}
			groups[value] = newTally(value, fmt.Sprintf(" where %s is %q", opts.By, value))
		}
		add(groups[value])
		return nil
	}
	history := l.history
	if opts.Latest > 0 {
		history = l.latest(opts.Latest)
	}
	err := history(ctx, opts.Since,
		func(e *journal.Entry) error {
			switch e.Type {
			case journal.TypeSkip:
				return count(e.Labels, func(t *tally) { t.Skips++ })
			case journal.TypeLint:
				return count(e.Labels, func(t *tally) { t.addMessage(e) })
			}
			return nil
		},
		func(b *journal.Batch, now time.Time) error {
			if b.Undo { // The rate guard never sees one, and would be called out for it.
				return nil
			}
			for _, it := range newReceipt(b, now).Items {
				if err := count(it.Labels, func(t *tally) { t.addItem(b, it, weak.of(b)) }); err != nil {
					return err
				}
			}
			return nil
		})
	if err != nil {
		return Report{}, err
	}
	r := Report{Since: opts.Since, By: opts.By, Total: total.group(total)}
	for _, value := range slices.Sorted(maps.Keys(groups)) {
		r.Groups = append(r.Groups, groups[value].group(total))
	}
	return r, nil
}

// latest returns a stand-in for l.history that visits only the newest n batches.
func (l *Ledger) latest(n int) func(context.Context, time.Time, func(*journal.Entry) error, func(*journal.Batch, time.Time) error) error {
	return func(ctx context.Context, since time.Time, _ func(*journal.Entry) error, batch func(*journal.Batch, time.Time) error) (failure error) {
		err := l.journal().Older(ctx, "", "", func(b *journal.Batch, now time.Time) bool {
			if b.Sealed.Before(since) {
				return false
			}
			n, failure = n-1, batch(b, now)
			return n > 0 && failure == nil
		})
		return cmp.Or(err, failure)
	}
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

func (t *tally) addItem(b *journal.Batch, it ReceiptItem, weaker []Weakness) {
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
	for _, r := range b.Items[it.Index].Checks {
		t.guard(r.Guard).add(r, it)
	}
	for guard, reason := range b.Removed {
		t.guard(guard)
		t.removed[Removal{Guard: guard, Reason: reason}]++
	}
}

func (t *tally) addMessage(e *journal.Entry) {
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
