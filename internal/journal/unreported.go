package journal

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A write is unreported if it is sent and its caller was last told otherwise:
// someone else found it, resolved it or resumed it. That caller may still repeat
// its call, and must then get the result and not a second copy.

// RepeatWindow is how long after its latest attempt a write can be repeated.
const RepeatWindow = 24 * time.Hour

// Unreported reports whether the claim's write at position is unreported.
func (c *Claim) Unreported(position int) bool {
	return 0 <= position && position < len(c.unreported) && c.unreported[position]
}

// Unique reports whether an equal write is the same write whoever asks for it, as
// with a reply or a like. Two equal posts or messages may well both be meant.
func (w Write) Unique() bool {
	return w.Kind == batchctx.KindReply || w.OnePerSubject() || w.Action == operation.Put || w.Action == operation.Delete
}

func (x *index) listUnreported(c *Claim) {
	for p := range c.unreported {
		unreportedClaims.delete(x, c.keyUnder(c.Writes[p].Key))
	}
	for p, unreported := range c.unreported {
		if unreported {
			unreportedClaims.put(x, c.keyUnder(c.Writes[p].Key), c.ID)
		}
	}
}

// Repeatable returns the account's claims within [RepeatWindow] that hold an
// unreported or unknown write with key, in that order.
func (tx *Tx) Repeatable(account syntax.DID, key string) (claims []*Claim) {
	for _, t := range []table[string]{unreportedClaims, unknownClaims} {
		for _, c := range tx.index.claimsIn(t, hashed(account.String(), key)) {
			if tx.Now.Sub(c.Tried) < RepeatWindow {
				claims = append(claims, c)
			}
		}
	}
	return claims
}

// Results returns what a sent claim stored, one result for each write.
func (tx *Tx) Results(c *Claim) []operation.Result {
	results := c.Expected()
	if b := tx.index.batch(c.Batch); b != nil {
		for p, w := range c.Writes {
			b.each([]int{w.Item}, func(_ int, it *Item) { results[p] = it.Result })
		}
	}
	return results
}
