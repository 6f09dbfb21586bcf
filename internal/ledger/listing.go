package ledger

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A listing is read a page in each transaction, so that it holds neither many
// batches in memory nor an old snapshot of the ledger.
const batchesPerPage = 64

// A pager returns the batches that come after last, which is nil at first.
type pager func(tx *Tx, last *Batch) ([]*Batch, error)

// list visits the batches of every page, while visit wants more.
func (j *Store) list(ctx context.Context, next pager, visit func(b *Batch, now time.Time) (more bool, _ error)) error {
	var last *Batch
	for {
		var now time.Time
		page, err := ask(ctx, j, func(tx *Tx) ([]*Batch, error) {
			now = tx.Now
			return next(tx, last)
		})
		if err != nil || len(page) == 0 {
			return err
		}
		last = page[len(page)-1]
		for _, b := range page {
			if more, err := visit(b, now); err != nil || !more {
				return err
			}
		}
	}
}

// bySealTime is the order of guard_batches_sealed.
func bySealTime(a, b *Batch) int {
	if a.Sealed.UnixMicro() != b.Sealed.UnixMicro() {
		return a.Sealed.Compare(b.Sealed)
	}
	return oldestFirst(a, b)
}

// BatchesBetween visits, oldest first, the batches that were sealed at or after from
// and before to. A zero time is no bound. No transaction is open during a visit.
func (j *Store) BatchesBetween(ctx context.Context, from, to time.Time, visit func(*Batch) error) error {
	if to.IsZero() {
		to = forever()
	}
	next := func(tx *Tx, last *Batch) ([]*Batch, error) {
		if last == nil {
			last = &Batch{Sealed: from}
		}
		page, err := tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE sealed >= $1 AND (sealed > $1 OR seq > $2) AND sealed <= $3
			ORDER BY sealed, seq LIMIT $4`, last.Sealed, last.seq, to, 4*batchesPerPage)
		slices.SortFunc(page, bySealTime)
		return page, err
	}
	return j.list(ctx, next, func(b *Batch, _ time.Time) (bool, error) {
		if b.Sealed.Before(from) || !b.Sealed.Before(to) {
			return true, nil
		}
		return true, visit(b)
	})
}

// EachOpen visits, oldest first, the batches with an item in state, which is
// AwaitingApproval, Scheduled or Unknown. No transaction is open during a visit.
func (j *Store) EachOpen(ctx context.Context, state State, visit func(b *Batch, now time.Time) error) error {
	next := func(tx *Tx, last *Batch) ([]*Batch, error) {
		if last == nil {
			last = new(Batch)
		}
		return tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeIn+` AND seal > $3 ORDER BY seal LIMIT $4`, state, tx.Now, last.seq, batchesPerPage)
	}
	return j.list(ctx, next, func(b *Batch, now time.Time) (bool, error) {
		if len(b.In(now, state)) == 0 {
			return true, nil
		}
		return true, visit(b, now)
	})
}

// olderThan pages backwards from start, or from the newest if that is nil, through
// the batches with an item whose stored state is state, or through all for "".
func olderThan(start *Batch, account syntax.DID, state State) pager {
	if start == nil {
		start = &Batch{Sealed: forever(), seq: math.MaxInt64}
	}
	return func(tx *Tx, last *Batch) (page []*Batch, err error) {
		if last == nil {
			last = start
		}
		if state == "" {
			page, err = tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE sealed <= $1 AND (sealed < $1 OR seq < $2) AND $4 IN ('', account)
				ORDER BY sealed DESC, seq DESC LIMIT $3`, last.Sealed, last.seq, batchesPerPage/2, account)
			slices.SortFunc(page, bySealTime)
		} else {
			page, err = tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeStored(state)+` AND seal < $2 AND $4 IN ('', account)
				ORDER BY seal DESC LIMIT $3`, state, last.seq, batchesPerPage/2, account)
		}
		slices.Reverse(page)
		return page, err
	}
}

// mayBeStored is true of every item that can be in state, which is $1. One that was given
// a time is stored as scheduled until it leaves.
func mayBeStored(state State) string {
	if state == AwaitingApproval || state == Ready || state == Failed {
		return `state IN ($1, 'scheduled')`
	}
	return `state = $1`
}

// Older visits batches, newest first, while visit wants more. It starts after the
// batch with the ID cursor, or at the newest if that is "". An account other than ""
// keeps that account's batches.
//
// A state other than "" keeps the batches with an item in it, and may not be
// Expired. Ready and Failed also keep those whose item has since expired.
func (j *Store) Older(ctx context.Context, account syntax.DID, state State, cursor string, visit func(b *Batch, now time.Time) (more bool)) (err error) {
	var start *Batch
	if cursor != "" {
		if start, err = j.Batch(ctx, cursor); err != nil {
			return err
		}
	}
	return j.list(ctx, olderThan(start, account, state), func(b *Batch, now time.Time) (bool, error) { return visit(b, now), nil })
}
