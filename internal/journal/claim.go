package journal

import (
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
	texts      []string // of Writes, read when first needed

	// The numbers of its own row and of its latest attempt's, in a claim from
	// the index.
	row, triedRow int64
}

// NewClaim returns the claim that a claim entry begins.
func NewClaim(e *Entry) *Claim {
	return &Claim{ID: e.Claim, Batch: e.Batch, Account: e.Account, At: e.At, Tried: e.At, Writes: e.Writes, State: Unknown, Attempts: 1}
}

// InFlight reports whether an attempt has no answer: its sender is either
// still waiting for one, or died.
func (c *Claim) InFlight() bool { return c.State == Unknown && c.answers < c.Attempts }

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

// Claim returns the claim id, or nil if the ledger lacks it.
func (tx *Tx) Claim(id string) *Claim { return tx.index.claim(id) }

// Unknown returns the account's unknown claims that hold a write with key,
// oldest first.
func (tx *Tx) Unknown(account syntax.DID, key string) []*Claim {
	return tx.index.claimsIn(unknownClaims, hashed(account.String(), key))
}

// Settle records an outcome of c in every batch that has a stake in it, and
// returns the claim's state. A declined attempt makes the claim Failed only if
// every attempt, from any process, was declined.
func (tx *Tx) Settle(c *Claim, o Outcome) State {
	if current := tx.Claim(c.ID); current != nil {
		c = current
	}
	if c.State == Sent || c.State == Failed && o.State != Sent {
		return c.State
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
	// The claim's own row goes last, so that a crash leaves it open.
	for _, join := range c.joins {
		// A first attempt that is answered was never given up, so whoever
		// joined it was not its caller trying again.
		if o.Answer == Accepted && c.Attempts == 1 && !c.Writes[join.Positions[0]].Unique() {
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
	return o.State
}

// apply folds in the entry about c that has the number row, and reports whether
// it counted.
func (c *Claim) apply(e *Entry, row int64) bool {
	switch {
	case e.Type == TypeClaim:
		*c = *NewClaim(e)
		c.row, c.triedRow = row, row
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
		c.Tried, c.triedRow = e.At, row
	case e.Type == TypeJoin:
		if len(e.Positions) == 0 || slices.ContainsFunc(e.Positions, func(p int) bool { return p < 0 || p >= len(c.Writes) }) {
			return false
		}
		c.joins = append(c.joins, e)
	case e.Batch == c.Batch && len(e.Items) == len(c.Writes):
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

func (x *index) applyToClaim(e *Entry) {
	c := new(Claim)
	if e.Type != TypeClaim {
		if c = x.claim(e.Claim); c == nil {
			return
		}
	}
	before := *c
	if !c.apply(e, x.rowNumber()) {
		return
	}
	claimRows.put(x, name(c.ID)+number(x.rowNumber()), x.row)
	x.claims.add(c.ID, c, e.size)
	switch {
	case e.Type == TypeClaim:
		x.opened(c)
		x.tried(c)
	case e.Type == TypeRetry:
		attempts.delete(x, before.attemptKey())
		x.tried(c)
	case e.Type == TypeOutcome && c.State != Unknown && before.State != Sent:
		x.closed(c, e)
	}
	if e.Uncharged {
		x.spend(c.Account, c.Tried, -c.points())
	}
	x.listUnreported(c)
}

// claim returns the claim id, or nil.
func (x *index) claim(id string) *Claim {
	if c, ok := x.claims.get(id); ok {
		return c
	}
	c, size := new(Claim), int64(0)
	for row, e := range x.entries(claimRows, id) {
		c.apply(e, row)
		size += e.size
	}
	if size == 0 || x.err != nil {
		return nil
	}
	x.claims.add(id, c, size)
	return c
}

// claimsIn returns the claims whose IDs t holds under prefix.
func (x *index) claimsIn(t table[string], prefix key) (claims []*Claim) {
	for _, id := range t.ascend(x, under(prefix)) {
		if c := x.claim(id); c != nil {
			claims = append(claims, c)
		}
	}
	return claims
}
