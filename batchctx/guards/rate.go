package guards

import (
	"cmp"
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

// An hourlyCap limits the writes of one kind, or the mentions.
type hourlyCap struct {
	kind    batchctx.Kind
	limit   int
	total   int         // in the batch
	earlier []time.Time // newest first
}

const mention batchctx.Kind = "mention"

// count returns what a write adds towards the cap.
func (c *hourlyCap) count(kind batchctx.Kind, mentioned []syntax.DID) int {
	switch {
	case c.kind == mention:
		return len(mentioned)
	case c.kind == kind, c.kind == batchctx.KindPost && kind == batchctx.KindReply:
		return 1
	}
	return 0
}

// Check implements [batchctx.Guard].
func (g Rate) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	caps := slices.DeleteFunc([]*hourlyCap{
		{kind: batchctx.KindPost, limit: cmp.Or(g.Posts, 60)},
		{kind: batchctx.KindLike, limit: cmp.Or(g.Likes, 120)},
		{kind: batchctx.KindFollow, limit: cmp.Or(g.Follows, 100)},
		{kind: batchctx.KindRepost, limit: cmp.Or(g.Reposts, 30)},
		{kind: batchctx.KindMessage, limit: cmp.Or(g.Messages, 60)},
		{kind: mention, limit: cmp.Or(g.Mentions, 60)},
		{kind: batchctx.KindDelete, limit: cmp.Or(g.Deletes, 120)},
	}, func(c *hourlyCap) bool {
		return !slices.ContainsFunc(writes, func(w batchctx.Write) bool { return c.count(w.Kind, richtext.Mentioned(w, facts.Account())) > 0 })
	})
	if len(caps) == 0 {
		return r
	}
	for p := range facts.Activity() {
		for _, c := range caps {
			for range c.count(p.Kind, p.Mentions) {
				c.earlier = append(c.earlier, p.At)
			}
		}
		// Once the caps are full, older writes change nothing.
		if !slices.ContainsFunc(caps, func(c *hourlyCap) bool { return len(c.earlier) < c.limit }) {
			break
		}
	}
	for _, c := range caps {
		c.check(&r, writes, facts.Account())
	}
	return r
}

func (c *hourlyCap) check(r *batchctx.Result, writes []batchctx.Write, account syntax.DID) {
	var over []batchctx.Write
	for _, w := range sentFirst(writes) {
		n := c.count(w.Kind, richtext.Mentioned(w, account))
		if c.total += n; n > 0 && c.isPassed() {
			over = append(over, w)
		} else if n > 0 {
			r.Pass(w)
		}
	}
	if over == nil {
		return
	}
	slices.SortFunc(over, func(a, b batchctx.Write) int { return a.Index - b.Index })
	message := fmt.Sprintf("%s would pass the cap of %d %ss an hour, with %d in this batch and %d before it; send fewer",
		names(over), c.limit, c.kind, c.total, len(c.earlier))
	r.RefuseWith(c.untilThereIsRoom(finding(message,
		"It would pass the limit of ", c.limit, " ", c.kind, "s an hour. If the agent is meant to be so busy, raise the limit in your policy.")), over...)
}

func (c *hourlyCap) isPassed() bool { return len(c.earlier)+c.total > c.limit }

// untilThereIsRoom says when v clears, unless the batch is over the cap by itself.
func (c *hourlyCap) untilThereIsRoom(v *batchctx.Violation) batchctx.Violation {
	if room := c.limit - c.total; room >= 0 {
		return *until(c.earlier[room].Add(time.Hour), v)
	}
	return *v
}

// Loop refuses an addressed text to someone who has had too many in the last
// hour, which is what two unlabelled bots answering each other look like.
type Loop struct {
	Max int // texts to one person in an hour; 0 means 30

	_ struct{}
}

// Name returns "loop".
func (Loop) Name() string { return "loop" }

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
		var found *batchctx.Violation
		recipients, err := facts.Recipients(w)
		for _, did := range recipients {
			inBatch[did]++
			if c := (hourlyCap{limit: limit, total: inBatch[did], earlier: earlier[did]}); c.isPassed() && found == nil {
				found = new(c.untilThereIsRoom(finding(
					fmt.Sprintf("%s would be text %d to %s within an hour, and the limit is %d; drop it", w, len(c.earlier)+c.total, did, limit),
					"The agent has already written to ", did, " ", limit, " times within an hour. If that is a bot, add it to your list of bots.")))
			}
		}
		judge(&r, w, err, found)
	}
	return r
}
