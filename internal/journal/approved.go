package journal

import (
	"cmp"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// clears returns when waiting will have cured every violation that refused item
// i, and until when it can then be reopened. Both are zero if waiting does not help.
func (b *Batch) clears(i int) (from, until time.Time) {
	it := &b.Items[i]
	if !it.refused || it.MayBeStored() || it.Decision.Type == TypeReject {
		return from, until
	}
	for _, v := range Violations(it.Checks) {
		if v.Clears.IsZero() {
			return time.Time{}, time.Time{}
		} else if v.Clears.After(from) {
			from = v.Clears
		}
	}
	return from, from.Add(max(b.TTL, day))
}

// Cleared returns the refused items whose wait is over.
func (b *Batch) Cleared(now time.Time) []int {
	return slices.DeleteFunc(b.All(), func(i int) bool {
		from, until := b.clears(i)
		return now.Before(from) || now.After(until)
	})
}

// sendableUntil returns when an approved item that is not known to be sent can
// no longer go out. It is zero for any other item.
func (b *Batch) sendableUntil(i int) time.Time {
	if b.Items[i].Decision.Type != TypeApprove {
		return time.Time{}
	}
	if state := b.State(i, time.Time{}); state == Ready || state == Failed || state == Unknown {
		return b.Expires(i)
	}
	_, until := b.clears(i)
	return until
}

// Approved returns the items that the owner approved and that could go out now.
func (b *Batch) Approved(now time.Time) []int {
	return slices.DeleteFunc(b.All(), func(i int) bool {
		from, _ := b.clears(i)
		return now.Before(from) || now.After(b.sendableUntil(i))
	})
}

// Approved returns, oldest first, the account's batches that have such items.
func (tx *Tx) Approved(account syntax.DID) []*Batch {
	batches := slices.DeleteFunc(tx.unexpired(approvedBatches, account), func(b *Batch) bool { return len(b.Approved(tx.Now)) == 0 })
	slices.SortFunc(batches, func(a, b *Batch) int { return cmp.Compare(a.row, b.row) })
	return batches
}
