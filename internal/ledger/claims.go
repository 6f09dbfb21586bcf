package ledger

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// RepeatWindow is how long after its latest attempt a write can be repeated.
const RepeatWindow = 24 * time.Hour

// claimsOfWrites begins a SELECT of the IDs of the claims c of the account $1 that
// hold some write w. CROSS JOIN makes SQLite start from the write.
const claimsOfWrites = `SELECT c.id FROM guard_writes w CROSS JOIN guard_claims c WHERE c.seq = w.claim AND c.account = $1 AND `

// claimsWithIDs returns the claims whose IDs a SELECT gives, the last tried first.
func (tx *Tx) claimsWithIDs(ids string, args ...any) ([]*Claim, error) {
	entries, err := tx.entriesInOrder(`claim > '' AND claim IN (`+ids+`)`, args...)
	if err != nil {
		return nil, err
	}
	var claims []*Claim
	byID := map[string]*Claim{}
	for _, e := range entries {
		if c := byID[e.Claim]; c != nil {
			c.apply(e)
		} else if e.Type == TypeClaim {
			byID[e.Claim] = NewClaim(e)
			claims = append(claims, byID[e.Claim])
		}
	}
	for _, c := range claims {
		tx.claims[c.ID] = new(*c)
	}
	slices.SortFunc(claims, func(a, b *Claim) int {
		return cmp.Or(cmp.Compare(b.Tried.UnixMicro(), a.Tried.UnixMicro()), cmp.Compare(b.seq, a.seq))
	})
	return claims, nil
}

// ClaimByID returns the claim id, or nil if the ledger lacks it.
func (tx *Tx) ClaimByID(id string) (*Claim, error) {
	if c := tx.claims[id]; c != nil {
		return new(*c), nil
	}
	if id == "" {
		return nil, nil
	}
	return first(tx.claimsWithIDs(`$1`, id))
}

// UnknownClaims returns the account's unknown claims that hold a write with key,
// the first tried first.
func (tx *Tx) UnknownClaims(account syntax.DID, key string) ([]*Claim, error) {
	claims, err := tx.claimsWithIDs(claimsOfWrites+`w.key = $2 AND w.key > '' AND c.state = 'unknown'`, account, key)
	slices.Reverse(claims)
	return claims, err
}

// ClaimCreating returns an unknown claim that would create the account's record at
// uri, or nil.
func (tx *Tx) ClaimCreating(account syntax.DID, uri syntax.ATURI) (*Claim, error) {
	return first(tx.claimsWithIDs(claimsOfWrites+`w.uri = $2 AND w.uri > '' AND w.action = 'create' AND c.state = 'unknown'`, account, uri))
}

const laterDeletes = claimsOfWrites + `w.uri = $2 AND w.uri > '' AND w.action = 'delete' AND c.seq > $3 AND `

// IsDeleted reports whether the record that c creates at uri was deleted, by a later
// claim or outside the ledger.
func (tx *Tx) IsDeleted(c *Claim, uri syntax.ATURI) (bool, error) {
	if gone, err := tx.exists(`SELECT 1 FROM guard_records WHERE uri = $1 AND cid = '' AND seq > $2`, uri, c.seq); gone || err != nil {
		return gone, err
	}
	return tx.exists(laterDeletes+`c.state = 'sent'`, c.Account, uri, c.seq)
}

// MayBeDeleted is like [Tx.IsDeleted], and also counts a delete that is unknown.
func (tx *Tx) MayBeDeleted(c *Claim, uri syntax.ATURI) (bool, error) {
	return tx.exists(laterDeletes+`c.state <> 'failed'`, c.Account, uri, c.seq)
}

// MessageIsClaimed reports whether a message is already some claim's result.
func (tx *Tx) MessageIsClaimed(account syntax.DID, messageID string) (bool, error) {
	return tx.exists(claimsOfWrites+`w.message = $2 AND w.message > ''`, account, messageID)
}

// HasClaims reports whether the ledger holds any attempt by the account.
func (tx *Tx) HasClaims(account syntax.DID) (bool, error) {
	return tx.exists(`SELECT 1 FROM guard_claims WHERE account = $1`, account)
}

// ResultsOf returns what a sent claim stored, one result for each write.
func (tx *Tx) ResultsOf(c *Claim) ([]operation.Result, error) {
	results := c.Expected()
	b, err := tx.FindBatch(c.Batch)
	if b == nil {
		return results, err
	}
	for position, w := range c.Writes {
		b.each([]int{w.Item}, func(_ int, it *Item) { results[position] = it.Result })
	}
	return results, nil
}

// claimsPerPage is small because most readers stop after a few.
const claimsPerPage = 16

// A claimCursor reads the account's claims that match a condition and were last
// tried in a span of time, the last tried first.
type claimCursor struct {
	account      syntax.DID
	where        string
	since, until time.Time

	last *Claim // of the page before
	done bool
}

func (cur *claimCursor) nextPage(tx *Tx) ([]*Claim, error) {
	tried, seq := minuteOf(cur.until).Add(time.Minute), int64(math.MaxInt64)
	if cur.last != nil {
		tried, seq = cur.last.Tried, cur.last.seq
	}
	page, err := tx.claimsWithIDs(`SELECT id FROM guard_claims
		WHERE account = $1 AND tried >= $2 AND tried <= $3 AND (tried < $3 OR seq < $4) AND `+cur.where+`
		ORDER BY tried DESC, seq DESC LIMIT $5`, cur.account, minuteOf(cur.since), tried, seq, claimsPerPage)
	if cur.done = len(page) < claimsPerPage; !cur.done {
		cur.last = page[len(page)-1]
	}
	return slices.DeleteFunc(page, func(c *Claim) bool { return c.Tried.Before(cur.since) || !c.Tried.Before(cur.until) }), err
}

// claimsAround yields the account's sent and unknown claims of the last window that
// match a condition, the last tried first.
//
// A writer's clock may be ahead of this one, so the next hour counts too. What is
// dated later than that was dated by a wrong clock, and would never lapse.
func (tx *Tx) claimsAround(account syntax.DID, window time.Duration, where string) iter.Seq2[*Claim, error] {
	return func(yield func(*Claim, error) bool) {
		cur := claimCursor{account: account, where: where + ` AND state <> 'failed'`, since: tx.Now.Add(-window + 1), until: tx.Now.Add(time.Hour)}
		for !cur.done {
			page, err := cur.nextPage(tx)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, c := range page {
				if !yield(c, nil) {
					return
				}
			}
		}
	}
}

// EachTried visits, newest first, the account's claims whose latest attempt began
// at or after since. It reads a page of them in each transaction.
func (j *Store) EachTried(ctx context.Context, account syntax.DID, since time.Time, visit func(*Tx, *Claim) error) (err error) {
	cur := claimCursor{account: account, where: `TRUE`, since: since, until: forever()}
	for !cur.done && err == nil {
		err = j.View(ctx, func(tx *Tx) error {
			page, err := cur.nextPage(tx)
			for _, c := range page {
				if err := visit(tx, c); err != nil {
					return err
				}
			}
			return err
		})
	}
	return err
}

func forever() time.Time { return time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC) }

// LastClaimAt returns the account's latest sent or unknown claim that writes to uri, or nil.
func (tx *Tx) LastClaimAt(account syntax.DID, uri syntax.ATURI) (*Claim, error) {
	return first(tx.claimsWithIDs(claimsOfWrites+`w.uri = $2 AND w.uri > '' AND c.state <> 'failed'`, account, uri))
}
