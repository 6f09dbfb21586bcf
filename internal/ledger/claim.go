package ledger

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
	seq        int64 // of its entry, or 0 if that is not yet stored
}

// NewClaim returns the claim that a claim entry begins.
func NewClaim(e *Entry) *Claim {
	return &Claim{ID: e.Claim, Batch: e.Batch, Account: e.Account, At: e.At, Tried: e.At, Writes: e.Writes, State: Unknown, Attempts: 1, seq: e.seq}
}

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
	return o.State, nil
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
