package policy

import (
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
)

// maxViolations is how many of one guard's violations are kept for the same
// items. More would not help anyone redraft, and would fill the ledger.
const maxViolations = 5

// abridged returns one guard's violations, with a count in place of those that
// are past the limit.
func abridged(violations []batchctx.Violation) (kept []batchctx.Violation) {
	counts, last := map[string]int{}, map[string]int{}
	for _, v := range violations {
		items := fmt.Sprint(v.Items)
		if counts[items]++; counts[items] <= maxViolations {
			last[items], kept = len(kept), append(kept, v)
		}
	}
	for items, n := range counts {
		if n > maxViolations {
			kept[last[items]].Message += fmt.Sprintf(" (and %d more like these)", n-maxViolations)
		}
	}
	return kept
}
