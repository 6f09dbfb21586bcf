package guards

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// Rate finds more writes of one kind within an hour than its cap, which is what
// an agent that has run away looks like. By default it only observes.
type Rate struct {
	Posts    int // replies included, to anyone; 0 means 60
	Likes    int // 0 means 120
	Follows  int // 0 means 100
	Reposts  int // 0 means 30
	Messages int // 0 means 60
	Mentions int // other accounts mentioned, each once for each post; 0 means 60
	Deletes  int // 0 means 120

	_ struct{}
}

// Name returns "rate".
func (Rate) Name() string { return "rate" }

// Validate reports a negative cap.
func (g Rate) Validate() error {
	if min(g.Posts, g.Likes, g.Follows, g.Reposts, g.Messages, g.Mentions, g.Deletes) < 0 {
		return errors.New("a cap is negative")
	}
	return nil
}

// An hourlyCap limits one thing that writes are counted by.
type hourlyCap struct {
	what  string
	limit int
	count func(kind batchctx.Kind, mentions int) int
}

func (g Rate) caps() []hourlyCap {
	of := func(kinds ...batchctx.Kind) func(batchctx.Kind, int) int {
		return func(kind batchctx.Kind, _ int) int {
			if slices.Contains(kinds, kind) {
				return 1
			}
			return 0
		}
	}
	return []hourlyCap{
		{"posts", cmp.Or(g.Posts, 60), of(batchctx.KindPost, batchctx.KindReply)},
		{"likes", cmp.Or(g.Likes, 120), of(batchctx.KindLike)},
		{"follows", cmp.Or(g.Follows, 100), of(batchctx.KindFollow)},
		{"reposts", cmp.Or(g.Reposts, 30), of(batchctx.KindRepost)},
		{"messages", cmp.Or(g.Messages, 60), of(batchctx.KindMessage)},
		{"mentions", cmp.Or(g.Mentions, 60), func(_ batchctx.Kind, mentions int) int { return mentions }},
		{"deletes", cmp.Or(g.Deletes, 120), of(batchctx.KindDelete)},
	}
}

// Check implements [batchctx.Guard].
func (g Rate) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	writes = sentFirst(writes)
	for _, c := range g.caps() {
		c.check(&r, writes, facts)
	}
	return r
}

func (c hourlyCap) check(r *batchctx.Result, writes []batchctx.Write, facts batchctx.Facts) {
	var counted []batchctx.Write
	var totals []int // of the batch, up to and with each counted write
	total := 0
	for _, w := range writes {
		if n := c.count(w.Kind, len(richtext.Mentioned(w, facts.Account()))); n > 0 {
			total += n
			counted, totals = append(counted, w), append(totals, total)
		}
	}
	if total == 0 {
		return
	}
	// Once the cap is full, older writes change nothing.
	var earlier []time.Time // newest first
	for p := range facts.Activity() {
		for range c.count(p.Kind, len(p.Mentions)) {
			earlier = append(earlier, p.At)
		}
		if len(earlier) >= c.limit {
			break
		}
	}
	fit := 0
	for fit < len(totals) && len(earlier)+totals[fit] <= c.limit {
		fit++
	}
	r.Pass(counted[:fit]...)
	over := counted[fit:]
	if len(over) == 0 {
		return
	}
	slices.SortFunc(over, func(a, b batchctx.Write) int { return a.Index - b.Index })
	message := fmt.Sprintf("%s would pass the cap of %d %s an hour, with %d in this batch and %d before it; send fewer",
		names(over), c.limit, c.what, total, len(earlier))
	var clears time.Time
	if room := c.limit - total; room >= 0 {
		clears = earlier[room].Add(time.Hour)
	}
	r.RefuseWith(until(clears, finding(message,
		"It would pass the limit of ", c.limit, " ", c.what, " an hour. If the agent is meant to be so busy, raise the limit in your policy.")), over...)
}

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
