package ledger

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// This file has what keeps an item from going out at once: the owner's approval, its
// time, and the item that it follows.

// Due returns when item i is to go, or the zero time if nobody gave it one. It is
// never before the time of an unsent item that it follows.
func (b *Batch) Due(i int) time.Time {
	it := &b.Items[i]
	if it.Follows == nil || b.Items[*it.Follows].outcome == Sent {
		return it.due
	}
	return latest(it.due, b.Due(*it.Follows))
}

// GoesUnasked reports whether whoever sends what was approved is to send item i too,
// since its own caller has been told that it waits.
func (b *Batch) GoesUnasked(i int) bool {
	it := &b.Items[i]
	switch {
	case it.isApproved():
		return true
	case b.NeedsApproval(i):
		return false
	}
	return it.IsAttached || !it.due.IsZero() || it.Follows != nil && b.GoesUnasked(*it.Follows)
}

// WasHeld reports whether item i has ever had to wait, for the owner or for its time.
func (b *Batch) WasHeld(i int) bool {
	it := &b.Items[i]
	return b.NeedsApproval(i) || b.GoesUnasked(i) || it.Follows != nil && b.WasHeld(*it.Follows)
}

// Waiting returns the items that were held, and have yet to leave.
func (b *Batch) Waiting(now time.Time) []int {
	return slices.DeleteFunc(b.In(now, AwaitingApproval, Scheduled, Ready, Failed), func(i int) bool { return !b.WasHeld(i) })
}

// IsOverdue reports whether item i missed its time by more than its expiry.
func (b *Batch) IsOverdue(i int, now time.Time) bool {
	return !b.Due(i).IsZero() && now.After(b.expiry(i, now))
}

// FutureURI returns the address that item i's record will have, while it waits.
func (b *Batch) FutureURI(i int, now time.Time) syntax.ATURI {
	if it := &b.Items[i]; it.Record == nil || !slices.Contains(b.Waiting(now), i) {
		return ""
	}
	return b.Operation(i).URI(b.Account)
}

// IsGate reports whether item i only limits the replies or quotes of the item that it
// follows. It is decided with that post, and leaves in the same request.
func (b *Batch) IsGate(i int) bool {
	it := &b.Items[i]
	if it.Follows == nil || it.Action != operation.Create {
		return false
	}
	post := it.RestrictedPost(b.Account)
	return post != "" && post == b.Items[*it.Follows].URI(b.Account)
}

// Asks returns the findings in checks that hold item i for the owner.
func Asks(checks []batchctx.Result, i int) (findings []batchctx.Ruling) {
	for _, r := range checks {
		for _, ruling := range r.Rulings {
			if ruling.Then == batchctx.ThenAsk && Names(ruling.Violation, i) {
				findings = append(findings, ruling)
			}
		}
	}
	return findings
}

// HasShown reports whether the item has been held for a finding of the same guard or
// rule, about the same accounts and posts. Its wording may differ, as a count does.
func (it *Item) HasShown(finding batchctx.Ruling) bool {
	subjects := func(r batchctx.Ruling) (names []string) {
		for _, phrase := range r.Owner {
			if name := phrase.Account.String() + phrase.Post.String(); name != "" {
				names = append(names, name)
			}
		}
		return names
	}
	return slices.ContainsFunc(it.Findings, func(shown batchctx.Ruling) bool {
		return shown.Guard == finding.Guard && slices.Equal(subjects(shown), subjects(finding))
	})
}

// BatchesWithAddress returns, newest first, the batches in which an item that creates
// the record at uri was held. There are several if the owner edited it.
func (tx *Tx) BatchesWithAddress(uri syntax.ATURI) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE uri = $1 AND uri > ''`, uri)
	slices.Reverse(batches)
	return batches, err
}

// ItemAt returns the last item of b that creates the record at uri, or -1.
func (b *Batch) ItemAt(uri syntax.ATURI) int {
	for i := range slices.Backward(b.Items) {
		if b.Items[i].createdURI(b.Account) == uri {
			return i
		}
	}
	return -1
}

// CountWaiting returns how many of the account's items await approval or were given a
// time, and have yet to leave.
func (tx *Tx) CountWaiting(account syntax.DID) (int, error) {
	n, err := tx.number(`SELECT COUNT(*) FROM guard_items WHERE account = $1 AND waits = 1 AND state IN ($2, $3)`, account, AwaitingApproval, Scheduled)
	return int(n), err
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// WasRestored reports whether the item was unsent when the ledger was copied.
func (it *Item) WasRestored() bool { return it.restored }
