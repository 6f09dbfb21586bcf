package policy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
)

func TestGuardsShareWhatWasReadOfTheLastHour(t *testing.T) {
	all := []batchctx.Past{{Batch: "c"}, {Batch: "b"}, {Batch: "a"}}
	questions := 0
	ledger := func(yield func(batchctx.Past, error) bool) {
		questions++
		for _, p := range all {
			if !yield(p, nil) {
				return
			}
		}
	}
	var h history
	for range 2 {
		for p := range h.of(ledger) {
			assert.Equal(t, all[0], p)
			break
		}
	}
	assert.Equal(t, 1, questions)
	for range 2 {
		assert.Equal(t, all, slices.Collect(h.of(ledger)))
	}
	assert.Equal(t, 2, questions, "only a guard that reads further asks again")
}
