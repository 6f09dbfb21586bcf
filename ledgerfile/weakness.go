package ledgerfile

import (
	"cmp"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// A Weakness counts the items that were sealed under a policy that lets more
// through than the default, in one way.
type Weakness struct {
	Guard  string    `json:"guard"`
	What   string    `json:"what"` // such as "only observes", or "has floor 280, not 150"
	Reason string    `json:"reason,omitempty"`
	Until  time.Time `json:"until,omitzero"` // when it ends by itself, if it does
	Items  int       `json:"items"`

	_ struct{}
}

// weaknesses holds those of each recorded policy, since most seals share one.
type weaknesses map[string][]Weakness

func (known weaknesses) of(b *ledger.Batch) []Weakness {
	all, ok := known[string(b.Policy)]
	if ok {
		return all
	}
	if p, _, err := policy.Restore(b.Policy, nil); err != nil {
		all = []Weakness{{Guard: "the policy", What: "is not known", Reason: err.Error()}}
	} else {
		for _, w := range p.Weaker() {
			all = append(all, Weakness{Guard: w.Guard, What: w.What, Reason: w.Reason, Until: w.Until.UTC()})
		}
	}
	known[string(b.Policy)] = all
	return all
}

func countedWeaknesses(items map[Weakness]int) (all []Weakness) {
	for w, n := range items {
		w.Items = n
		all = append(all, w)
	}
	slices.SortFunc(all, func(a, b Weakness) int {
		return cmp.Or(cmp.Compare(a.Guard, b.Guard), cmp.Compare(a.What, b.What), cmp.Compare(a.Reason, b.Reason), a.Until.Compare(b.Until))
	})
	return all
}
