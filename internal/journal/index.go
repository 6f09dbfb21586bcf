package journal

import (
	"maps"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const (
	day = 24 * time.Hour

	// sweepEvery is the fewest rows between two sweeps of the index.
	sweepEvery = 1024
	// keepFinished is how many of the newest batches stay, finished or not,
	// so that asking for a receipt seldom means reading the rows again.
	keepFinished = 256
)

// index is what the rows so far mean for the next send. Apart from verdicts
// and answers, it holds only the last day and what is still unsettled.
type index struct {
	now       func() time.Time
	rows      int64
	nextSweep int64

	batches  *batches
	claims   map[string]*Claim // unknown, or tried in the last hour
	accounts map[syntax.DID]*account
	verdicts map[syntax.DID]verdict
	answers  *answers // nil until a guard asks
}

type verdict struct {
	count  int // since the last clearing
	at     int64
	reason string
}

func newIndex(now func() time.Time) *index {
	return &index{
		now:       now,
		nextSweep: sweepEvery,
		batches:   newBatches(),
		claims:    map[string]*Claim{},
		accounts:  map[syntax.DID]*account{},
		verdicts:  map[syntax.DID]verdict{},
	}
}

// Reset implements [Reader].
func (x *index) Reset() { *x = *newIndex(x.now) }

// Row implements [Reader].
func (x *index) Row(row []byte) error {
	e, err := Decode(row)
	if err != nil {
		return err
	}
	x.rows++
	if e != nil {
		x.apply(e)
	}
	return nil
}

func (x *index) apply(e *Entry) {
	x.batches.apply(e)
	switch e.Type {
	case TypeBot:
		x.verdicts[e.DID] = verdict{x.verdicts[e.DID].count + 1, e.At.UnixNano(), e.Reason}
	case TypeClear:
		x.verdicts[e.DID] = verdict{0, e.At.UnixNano(), e.Reason}
	case TypeClaim, TypeRetry, TypeJoin, TypeOutcome:
		x.applyToClaim(e)
	}
	if x.rows >= x.nextSweep {
		x.sweep(e.At)
	}
}

// sweep forgets what can no longer matter at now. Sweeps are spaced by the
// size of what is left, which keeps their cost for each row constant.
func (x *index) sweep(now time.Time) {
	// Another writer's clock may be ahead of this one.
	if own := x.now(); own.Before(now) {
		now = own
	}
	x.batches.sweep(now, keepFinished, func(*Batch) {})
	maps.DeleteFunc(x.claims, func(_ string, c *Claim) bool { return c.State != Unknown && now.Sub(c.Tried) > time.Hour })
	size := len(x.batches.order) + len(x.claims)
	for _, a := range x.accounts {
		size += a.sweep(now)
	}
	x.nextSweep = x.rows + int64(max(sweepEvery, size))
}

func (x *index) account(did syntax.DID) *account {
	a := x.accounts[did]
	if a == nil {
		a = &account{unknown: map[string][]*Claim{}, replies: map[string]Twin{}, credited: map[string]credit{}}
		x.accounts[did] = a
	}
	return a
}
