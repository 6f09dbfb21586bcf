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

	answers  int
	declines int
	joins    []*Entry
	texts    []string // of Writes, read when first needed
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
}

// Claim returns a claim that is unknown or was tried in the last hour, or nil.
func (tx *Tx) Claim(id string) *Claim { return tx.index.claims[id] }

// Unknown returns the account's unknown claims that hold a write with key.
func (tx *Tx) Unknown(account syntax.DID, key string) []*Claim {
	return tx.index.account(account).unknown[key]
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
		if o.State == Sent {
			for _, p := range positions {
				e.Results = append(e.Results, o.Results[p])
			}
		}
		tx.Append(e)
	}
	// The claim's own row goes last, so that a crash leaves it open.
	for _, join := range c.joins {
		record(join.Batch, join.Items, join.Positions, "")
	}
	var items, positions []int
	for p, w := range c.Writes {
		items, positions = append(items, w.Item), append(positions, p)
	}
	record(c.Batch, items, positions, o.Answer)
	return o.State
}

func (x *index) applyToClaim(e *Entry) {
	c := x.claims[e.Claim]
	switch {
	case e.Type == TypeClaim:
		c = NewClaim(e)
		x.claims[c.ID] = c
		x.account(c.Account).opened(c)
	case c == nil || c.State == Sent:
	case e.Type == TypeRetry:
		c.Attempts++
		c.Tried = e.At
		x.account(c.Account).tried(c)
	case e.Type == TypeJoin:
		if !slices.ContainsFunc(e.Positions, func(p int) bool { return p < 0 || p >= len(c.Writes) }) {
			c.joins = append(c.joins, e)
		}
	case e.Batch == c.Batch && len(e.Items) == len(c.Writes):
		c.State = e.State
		if e.Answer != "" {
			c.answers++
		}
		if e.Answer == Declined {
			c.declines++
		}
		if c.State != Unknown {
			x.account(c.Account).closed(c, e)
		}
		if c.State == Sent && x.answers != nil {
			x.answers.record(c, e.Results)
		}
	}
}
