package journal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// ErrNoBatch is wrapped by the error for a batch that the ledger lacks.
var ErrNoBatch = errors.New("no such batch in this ledger")

// openStates are the states that wait for a person or a lookup, and never lapse.
var openStates = [...]State{AwaitingApproval, Unknown}

// A listing is a place where the index has a batch's ID.
type listing struct {
	table table[string]
	key   key
}

// listings returns where b belongs as it now stands. The fold has no clock, so
// states are judged before anything has expired, and a listing that lapses has
// its expiry in its key.
func (b *Batch) listings() (all []listing) {
	var never time.Time
	for _, state := range openStates {
		if len(b.In(never, state)) > 0 {
			all = append(all, listing{openBatches, name(string(state)) + number(b.row)})
		}
	}
	untilLast := func(t table[string], items []int, expiry func(item int) time.Time) {
		var last time.Time
		for _, i := range items {
			if expires := expiry(i); expires.After(last) {
				last = expires
			}
		}
		if !last.IsZero() {
			all = append(all, listing{t, hashed(b.Account.String()) + moment(last) + number(b.row)})
		}
	}
	if b.Started {
		untilLast(begunBatches, b.In(never, Ready), b.Expires)
	}
	if b.Approval {
		untilLast(approvedBatches, b.All(), b.sendableUntil)
	}
	return append(all, b.blobListings()...)
}

// unexpired returns the account's batches in a table of listings that lapse.
func (tx *Tx) unexpired(t table[string], account syntax.DID) (batches []*Batch) {
	for _, id := range t.ascend(tx.index, under(hashed(account.String())).from(moment(tx.Now))) {
		if b := tx.index.batch(id); b != nil {
			batches = append(batches, b)
		}
	}
	return batches
}

func (x *index) applyToBatch(e *Entry) {
	if e.Batch == "" {
		return
	}
	var before []listing
	var was tally
	b := x.batch(e.Batch)
	switch {
	case b != nil:
		before, was = b.listings(), b.tally()
		b.Apply(e)
	case e.Type == TypeSeal:
		b = NewBatch(e)
		b.row = x.rowNumber()
		x.sealed(b)
	default:
		return
	}
	batchRows.put(x, name(b.ID)+number(x.rowNumber()), x.row)
	x.batches.add(b.ID, b, e.size)
	x.retally(b, was)
	after := b.listings()
	for _, l := range before {
		if !slices.Contains(after, l) {
			l.table.delete(x, l.key)
		}
	}
	for _, l := range after {
		if !slices.Contains(before, l) {
			l.table.put(x, l.key, b.ID)
		}
	}
}

func (x *index) sealed(b *Batch) {
	batchesByTime.put(x, moment(b.Sealed)+name(b.ID), b.ID)
	count, _ := batchCount.get(x, "")
	batchCount.put(x, "", count+1)
	if b.Items[0].refused {
		refusedBatches.put(x, b.fingerprint(), b.ID)
	}
	if b.Auto != "" {
		autoBatches.put(x, hashed(b.Auto), b.ID)
	}
}

// batch returns the batch id, or nil.
func (x *index) batch(id string) *Batch {
	b, ok := x.batches.get(id)
	if ok {
		return b
	}
	var size int64
	for row, e := range x.entries(batchRows, id) {
		if size += e.size; b == nil {
			b = NewBatch(e)
			b.row = row
		} else {
			b.Apply(e)
		}
	}
	if b == nil || x.err != nil {
		return nil
	}
	x.batches.add(id, b, size)
	return b
}

// Batch returns the batch id.
func (tx *Tx) Batch(id string) (*Batch, error) {
	if b := tx.index.batch(id); b != nil {
		return b, nil
	}
	return nil, cmp.Or(tx.index.err, fmt.Errorf("batch %q: %w", id, ErrNoBatch))
}

// LatestAuto returns the newest batch that AutoSeal made of a request, or nil.
func (tx *Tx) LatestAuto(auto string) *Batch {
	id, ok := autoBatches.get(tx.index, hashed(auto))
	if !ok {
		return nil
	}
	return tx.index.batch(id)
}

// Open returns, oldest first, the batches with an item in one of the states
// that never lapse: AwaitingApproval and Unknown. Where there may be very many,
// [Journal.EachOpen] holds neither the lock nor all of them at once.
func (tx *Tx) Open(state State) (batches []*Batch) {
	for _, id := range openBatches.ascend(tx.index, under(name(string(state)))) {
		if b := tx.index.batch(id); b != nil && len(b.In(tx.Now, state)) > 0 {
			batches = append(batches, b)
		}
	}
	return batches
}
