package guards

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Loop refuses an addressed text to someone who has had too many in the last
// hour, which is what two unlabelled bots answering each other look like.
type Loop struct {
	Max int // texts to one person in an hour; 0 means 30

	_ struct{}
}

// Name returns "loop".
func (Loop) Name() string { return "loop" }

// Validate reports a negative Max.
func (g Loop) Validate() error {
	if g.Max < 0 {
		return fmt.Errorf("a Max of %d is negative", g.Max)
	}
	return nil
}

// Check implements [batchctx.Guard].
func (g Loop) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	texts := addressed(writes)
	if len(texts) == 0 {
		return r
	}
	limit := cmp.Or(g.Max, 30)
	r.Note = fmt.Sprintf("max %d", limit)

	earlier := map[syntax.DID][]time.Time{} // newest first
	for p := range facts.Activity() {
		for _, did := range p.Recipients {
			earlier[did] = append(earlier[did], p.At)
		}
	}
	inBatch := map[syntax.DID]int{}
	for _, w := range sentFirst(texts) {
		recipients, err := facts.Recipients(w)
		if err != nil {
			r.Fail(w, err)
			continue
		}
		for _, did := range recipients {
			inBatch[did]++
		}
		over := slices.IndexFunc(recipients, func(did syntax.DID) bool { return len(earlier[did])+inBatch[did] > limit })
		if over < 0 {
			r.Pass(w)
			continue
		}
		did := recipients[over]
		message := fmt.Sprintf("%s would be text %d to %s within an hour, and the limit is %d; drop it", w, len(earlier[did])+inBatch[did], did, limit)
		var clears time.Time
		if room := limit - inBatch[did]; room >= 0 {
			clears = earlier[did][room].Add(time.Hour)
		}
		r.RefuseWith(until(clears, finding(message,
			"The agent has already written to ", did, " ", limit, " times within an hour. If that is a bot, add it to your list of bots.")), w)
	}
	return r
}
