package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Claim is the right to send some writes as one request. It is recorded
// before the request leaves, and is Unknown until an outcome says otherwise.
// A copy may be kept outside the lock.
type Claim struct {
	ID       string
	Batch    string
	Account  syntax.DID
	At       time.Time
	Tried    time.Time // when its latest attempt began
	Writes   []Write
	State    State
	Attempts int

	answers    int
	declines   int
	unreported []bool // of Writes
	joins      []*Entry
	seq        int64 // of its entry, or 0 if that is not yet stored
}

// NewClaim returns the claim that a claim entry begins.
func NewClaim(e *Entry) *Claim {
	return &Claim{ID: e.Claim, Batch: e.Batch, Account: e.Account, At: e.At, Tried: e.At, Writes: e.Writes, State: Unknown, Attempts: 1, seq: e.seq}
}

// apply folds in a later entry about c, and reports whether it counted.
func (c *Claim) apply(e *Entry) bool {
	switch {
	case c.State == Sent:
		if e.Type != TypeOutcome || len(e.Positions) == 0 {
			return false
		}
		c.unreported = slices.Clone(c.unreported)
		for _, p := range e.Positions {
			if c.Unreported(p) {
				c.unreported[p] = false
			}
		}
	case e.Type == TypeRetry:
		c.Attempts++
		c.Tried = e.At
	case e.Type == TypeJoin:
		if len(e.Positions) == 0 || slices.ContainsFunc(e.Positions, func(p int) bool { return p < 0 || p >= len(c.Writes) }) {
			return false
		}
		c.joins = append(slices.Clip(c.joins), e)
	case e.Type == TypeOutcome && e.Batch == c.Batch && len(e.Items) == len(c.Writes):
		c.State = e.State
		if e.Unreported {
			for _, w := range c.Writes {
				// A put or a delete that is asked for again is simply done again.
				c.unreported = append(c.unreported, w.Action == operation.Create || w.Action == operation.Message)
			}
		}
		if e.Answer != "" {
			c.answers++
		}
		if e.Answer == Declined {
			c.declines++
		}
	default:
		return false
	}
	return true
}

// After reports whether c is later in the ledger than other.
func (c *Claim) After(other *Claim) bool { return c.seq > other.seq }

// InFlight reports whether an attempt has no answer: its sender is either
// still waiting for one, or died.
func (c *Claim) InFlight() bool { return c.State == Unknown && c.answers < c.Attempts }

// Unreported reports whether the write at position is sent and its caller was last
// told otherwise, because someone else found it, resolved it or resumed it. That
// caller may still repeat its call, and must then get the result and not a second copy.
func (c *Claim) Unreported(position int) bool {
	return 0 <= position && position < len(c.unreported) && c.unreported[position]
}

func (c *Claim) points() (points int) {
	for _, w := range c.Writes {
		points += w.Points()
	}
	return points
}

// Expected returns the results that the claim has if it went through.
func (c *Claim) Expected() []operation.Result {
	results := make([]operation.Result, len(c.Writes))
	for i, w := range c.Writes {
		results[i] = w.expected(c.Account)
	}
	return results
}

func (w Write) expected(account syntax.DID) operation.Result {
	return operation.Result{URI: w.URI(account).String(), CID: w.CID}
}

// An Outcome is news about a claim.
type Outcome struct {
	State   State
	Answer  Answer
	Results []operation.Result // one for each write, if Sent
	By      string
	Reason  string

	// These are as in an Entry.
	Unreported, Uncharged bool
}

// RecordOutcome records an outcome of c in its own batch and in each that joined it,
// and returns the claim's state. A declined attempt makes the claim Failed only if
// every attempt, from any process, was declined.
func (tx *Tx) RecordOutcome(c *Claim, o Outcome) (State, error) {
	current, err := tx.ClaimByID(c.ID)
	if err != nil {
		return Unknown, err
	}
	if current != nil {
		c = current
	}
	if c.State == Sent || c.State == Failed && o.State != Sent {
		return c.State, nil
	}
	if o.State == Failed && o.Answer == Declined && c.declines+1 < c.Attempts {
		o.State, o.Reason = Unknown, "one attempt had no clear answer; another got "+o.Reason
	}
	record := func(batch string, items, positions []int, answer Answer) {
		e := Entry{Type: TypeOutcome, Batch: batch, Claim: c.ID, Items: items, State: o.State, Answer: answer, By: o.By, Reason: o.Reason}
		if batch == c.Batch {
			e.Unreported, e.Uncharged = o.Unreported && o.State == Sent, o.Uncharged
		}
		if o.State == Sent {
			for _, p := range positions {
				e.Results = append(e.Results, o.Results[p])
			}
		}
		tx.Append(e)
	}
	for _, join := range c.joins {
		// A first attempt that is answered was never given up, so whoever
		// joined it was not its caller trying again.
		if o.Answer == Accepted && c.Attempts == 1 && !c.Writes[join.Positions[0]].isUnique() {
			tx.Append(Entry{Type: TypeOutcome, Batch: join.Batch, Claim: c.ID, Items: join.Items, State: Failed, Reason: "an equal write was another call's, and this one was not sent"})
			continue
		}
		record(join.Batch, join.Items, join.Positions, "")
	}
	var items, positions []int
	for p, w := range c.Writes {
		items, positions = append(items, w.Item), append(positions, p)
	}
	record(c.Batch, items, positions, o.Answer)
	return o.State, nil
}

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

// LastClaimAt returns the account's latest sent or unknown claim that writes to uri, or nil.
func (tx *Tx) LastClaimAt(account syntax.DID, uri syntax.ATURI) (*Claim, error) {
	return first(tx.claimsWithIDs(claimsOfWrites+`w.uri = $2 AND w.uri > '' AND c.state <> 'failed'`, account, uri))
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

// claimsBefore returns up to limit of the account's sent and unknown claims that match a
// condition, and were last tried from the minute of since on and before last. The last tried is first.
func (tx *Tx) claimsBefore(account syntax.DID, where string, since time.Time, last *Claim, limit int) ([]*Claim, error) {
	return tx.claimsWithIDs(`SELECT id FROM guard_claims
		WHERE account = $1 AND tried >= $2 AND tried <= $3 AND (tried < $3 OR seq < $4) AND state <> 'failed' AND `+where+`
		ORDER BY tried DESC, seq DESC LIMIT $5`, account, minuteOf(since), last.Tried, last.seq, limit)
}

// EachTried visits, newest first, the account's sent and unknown claims whose latest attempt
// began at or after since. It reads a page of them in each transaction.
func (s *Store) EachTried(ctx context.Context, account syntax.DID, since time.Time, visit func(*Tx, *Claim) error) error {
	pages := pagedViews(ctx, s, entriesPerPage, &Claim{Tried: forever()}, func(tx *Tx, last *Claim) ([]*Claim, error) {
		return tx.claimsBefore(account, `TRUE`, since, last, entriesPerPage)
	})
	return each(pages, func(c *Claim) error {
		if c.Tried.Before(since) {
			return nil
		}
		return s.View(ctx, func(tx *Tx) error { return visit(tx, c) })
	})
}
