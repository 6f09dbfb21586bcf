package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// ErrNoBatch is wrapped by the error for a batch that the ledger lacks.
var ErrNoBatch = errors.New("no such batch in this ledger")

// batchesWithIDs returns, oldest first, the batches whose IDs a SELECT gives.
func (tx *Tx) batchesWithIDs(ids string, args ...any) ([]*Batch, error) {
	entries, err := tx.entriesInOrder(`batch IN (`+ids+`)`, args...)
	if err != nil {
		return nil, err
	}
	var batches []*Batch
	byID := map[string]*Batch{}
	for _, e := range entries {
		if b := byID[e.Batch]; b != nil {
			b.Apply(e)
		} else if e.Type == TypeSeal {
			byID[e.Batch] = NewBatch(e)
			batches = append(batches, byID[e.Batch])
		}
	}
	if err := tx.addPauses(batches); err != nil {
		return nil, err
	}
	for _, b := range batches {
		tx.batches[b.ID] = b.Clone()
	}
	return batches, nil
}

func oldestFirst(a, b *Batch) int { return cmp.Compare(a.seq, b.seq) }

// FindBatch returns the batch id, or nil.
func (tx *Tx) FindBatch(id string) (*Batch, error) {
	if b := tx.batches[id]; b != nil {
		return b.Clone(), nil
	}
	if id == "" {
		return nil, nil
	}
	return first(tx.batchesWithIDs(`$1`, id))
}

// Batch returns the batch id.
func (tx *Tx) Batch(id string) (*Batch, error) {
	b, err := tx.FindBatch(id)
	if b == nil && err == nil {
		return nil, fmt.Errorf("batch %q: %w", id, ErrNoBatch)
	}
	return b, err
}

// Batch returns a batch as it now stands.
func (j *Store) Batch(ctx context.Context, id string) (*Batch, error) {
	return ask(ctx, j, func(tx *Tx) (*Batch, error) { return tx.Batch(id) })
}

// BatchOfRequest returns the newest batch that AutoSeal made of a request, or nil.
func (tx *Tx) BatchOfRequest(auto string) (*Batch, error) {
	return first(tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE request = $1 AND request > '' ORDER BY seq DESC LIMIT 1`, auto))
}

// mayBeIn is true of every item that is in the state $1 at the time $2, and of a few
// others. An item that is stored as scheduled awaits approval once it is overdue.
const mayBeIn = `(state = $1 OR state = 'scheduled' AND $1 = 'awaiting_approval' AND expires < $2)`

// mayBeUnexpired is true of every item that can still go out at the time $1, and
// of a few others. No expiry was put off by more than all pauses together.
const mayBeUnexpired = `expires <> 0 AND expires >= $1 - (
	SELECT CAST(COALESCE(SUM(CASE WHEN ended > began THEN ended - began WHEN ended = 0 AND $1 > began THEN $1 - began END), 0) AS BIGINT)
	FROM guard_pauses)`

// SendableBatches returns, oldest first, every account's batches with items that are
// [Batch.Sendable].
func (tx *Tx) SendableBatches() ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeUnexpired, minuteOf(tx.Now))
	return slices.DeleteFunc(batches, func(b *Batch) bool { return len(b.Sendable(tx.Now)) == 0 }), err
}

// ApprovedBatches returns, oldest first, the account's batches with items that are
// [Batch.Approved].
func (tx *Tx) ApprovedBatches(account syntax.DID) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeUnexpired+` AND approved = 1 AND account = $2 AND due <= $3`, minuteOf(tx.Now), account, tx.Now)
	return slices.DeleteFunc(batches, func(b *Batch) bool { return len(b.Approved(tx.Now)) == 0 }), err
}

// BusyAccounts returns the accounts that may have an item that is [Batch.Approved] or Unknown.
func (tx *Tx) BusyAccounts() (accounts []syntax.DID, err error) {
	rows, err := tx.query(`SELECT account FROM guard_items WHERE `+mayBeUnexpired+` AND approved = 1 AND due <= $2
		UNION SELECT account FROM guard_items WHERE state = $3`, minuteOf(tx.Now), tx.Now, Unknown)
	for _, r := range rows {
		accounts = append(accounts, syntax.DID(r.Text(0)))
	}
	return accounts, err
}

// ExpiredApprovals returns, oldest first, the account's batches with items that the
// owner approved and that expired unsent.
func (tx *Tx) ExpiredApprovals(account syntax.DID) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE account = $1 AND waits = 1 AND approved = 1`, account)
	return slices.DeleteFunc(batches, func(b *Batch) bool { return len(b.ExpiredApprovals(tx.Now)) == 0 }), err
}

// BatchThatCheckedLabel returns the ID of the first batch in which the account's
// own bot label was judged, or "" if there is none.
func (tx *Tx) BatchThatCheckedLabel(account syntax.DID) (string, error) {
	rows, err := tx.query(`SELECT batch FROM guard_label_checks WHERE account = $1`, account)
	if len(rows) == 0 {
		return "", err
	}
	return rows[0].Text(0), nil
}

// ItemCounts returns how many items are in each state, by the day in UTC on which
// they were sealed. It reads only the batches that are not finished.
func (tx *Tx) ItemCounts() (map[time.Time]map[State]int, error) {
	rows, err := tx.query(`SELECT day, state, n FROM guard_item_counts WHERE n > 0`)
	if err != nil {
		return nil, err
	}
	days := map[time.Time]map[State]int{}
	add := func(date time.Time, state State, n int) {
		if days[date] == nil {
			days[date] = map[State]int{}
		}
		days[date][state] += n
	}
	// An item in a state that time can end counts as expired, unless it is found below.
	canExpire := []State{AwaitingApproval, Scheduled, Ready, Failed}
	for _, r := range rows {
		state := State(r.Text(1))
		if slices.Contains(canExpire, state) {
			state = Expired
		}
		add(r.time(0), state, int(r.Int(2)))
	}
	unfinished, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeUnexpired+`
		UNION ALL SELECT batch FROM guard_items WHERE state IN ($2, $3)`, minuteOf(tx.Now), AwaitingApproval, Scheduled)
	for _, b := range unfinished {
		for _, i := range b.In(tx.Now, canExpire...) {
			add(b.Sealed.UTC().Truncate(day), b.State(i, tx.Now), 1)
			add(b.Sealed.UTC().Truncate(day), Expired, -1)
		}
	}
	return days, err
}
