package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// State is where an item stands. ledgerfile.State documents each.
type State string

// The states.
const (
	Refused          State = "refused"
	AwaitingApproval State = "awaiting_approval"
	Scheduled        State = "scheduled"
	Rejected         State = "rejected"
	Ready            State = "ready"
	Expired          State = "expired"
	Sent             State = "sent"
	Failed           State = "failed"
	Unknown          State = "unknown"
)

// State derives the state of item i. Errors, receipts, reports and the command
// line all get it from here.
func (b *Batch) State(i int, now time.Time) State {
	if outcome := b.Items[i].outcome; outcome == Sent || outcome == Unknown {
		return outcome
	}
	return b.Standing(i, now)
}

// Standing is the state that item i would be in had it never been Sent or
// Unknown. It says whether an Unknown item may be sent again.
func (b *Batch) Standing(i int, now time.Time) State {
	it := &b.Items[i]
	switch {
	case it.Decision.Type == TypeReject:
		return Rejected
	case it.refused:
		return Refused
	}
	var before State // of the item that it follows
	if it.Follows != nil {
		before = b.State(*it.Follows, now)
	}
	switch {
	case before == Refused, before == Rejected, before == Expired:
		return before
	case before == AwaitingApproval && !it.isApproved(), b.NeedsApproval(i) && !it.isApproved():
		return AwaitingApproval
	case b.isOverdue(i, now):
		return AwaitingApproval // It is not sent late without the owner's word.
	case now.After(b.expiry(i, now)):
		return Expired
	case now.Before(b.Due(i)):
		return Scheduled
	case it.outcome == Failed:
		return Failed
	}
	return Ready
}

// NeedsApproval reports whether item i may be sent only on the owner's word.
func (b *Batch) NeedsApproval(i int) bool { return b.Approval && !b.Items[i].Exempt }

// Due returns when item i is to go, or the zero time if nobody gave it one. It is
// never before the time of an unsent item that it follows.
func (b *Batch) Due(i int) time.Time {
	it := &b.Items[i]
	if it.Follows == nil || b.Items[*it.Follows].outcome == Sent {
		return it.due
	}
	return latest(it.due, b.Due(*it.Follows))
}

// AskedTime returns the SendAt of item i, or of an item that it follows if that is later.
func (b *Batch) AskedTime(i int) time.Time {
	it := &b.Items[i]
	if it.Follows == nil {
		return it.SendAt
	}
	return latest(it.SendAt, b.AskedTime(*it.Follows))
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

// Expires returns when item i may no longer be sent. An approval's time does not
// run during a pause; one that is in force is taken to end as the batch was read.
func (b *Batch) Expires(i int) time.Time { return b.expiry(i, b.readAt) }

func (b *Batch) expiry(i int, now time.Time) time.Time {
	it := &b.Items[i]
	from := latest(latest(it.Added, it.reopened), b.Due(i))
	if it.isApproved() {
		from = latest(from, it.Decision.At)
	}
	var pauses []period
	if b.GoesUnasked(i) && !it.Decision.IgnoresPauses {
		pauses = b.pauses
	}
	expires := afterRunning(from, b.TTL, pauses, now)
	// It cannot go before the item that it follows, and so lasts as long.
	if it.Follows != nil && (!it.isApproved() || it.IsAttached) && b.WasHeld(i) {
		return latest(expires, b.expiry(*it.Follows, now))
	}
	return expires
}

// isOverdue reports whether item i missed its time by more than its expiry.
func (b *Batch) isOverdue(i int, now time.Time) bool {
	return !b.Due(i).IsZero() && now.After(b.expiry(i, now))
}

// In returns the items that are in one of states.
func (b *Batch) In(now time.Time, states ...State) []int {
	var items []int
	for i := range b.Items {
		if slices.Contains(states, b.State(i, now)) {
			items = append(items, i)
		}
	}
	return items
}

// Waiting returns the items that were held, and have yet to leave.
func (b *Batch) Waiting(now time.Time) []int {
	return slices.DeleteFunc(b.In(now, AwaitingApproval, Scheduled, Ready, Failed), func(i int) bool { return !b.WasHeld(i) })
}

// FutureURI returns the address that item i's record will have, while it waits.
func (b *Batch) FutureURI(i int, now time.Time) syntax.ATURI {
	if it := &b.Items[i]; it.Record == nil || !slices.Contains(b.Waiting(now), i) {
		return ""
	}
	return b.Operation(i).URI(b.Account)
}

// Reason says why item i is in its state, or "" if there is nothing to add.
func (b *Batch) Reason(i int, now time.Time) string {
	it, state := &b.Items[i], b.State(i, now)
	var reasons []string
	switch {
	case state == Rejected && it.Decision.Type == TypeReject:
		return fmt.Sprintf("by %s: %s", it.Decision.By, it.Decision.Reason)
	case state == Refused && it.refused:
		for _, v := range Violations(it.Checks) {
			if Names(v, i) {
				reasons = append(reasons, v.String())
			}
		}
		if reasons == nil {
			return "another item of its batch was refused"
		}
	case state == Expired && now.After(b.Expires(i)):
		reasons = append(reasons, "its time ran out at "+plain.Time(b.Expires(i))+"; seal it again")
		if it.outcome == Failed {
			reasons = append(reasons, "before that: "+it.reason)
		}
	case state == Refused || state == Rejected || state == Expired:
		return fmt.Sprintf("it follows item %d, which is %s", *it.Follows+1, state)
	case state == AwaitingApproval && it.restored:
		return "this ledger is a copy or an old snapshot, and the original may have sent or rejected it since; look before you approve it"
	case state == AwaitingApproval && b.isOverdue(i, now) && (it.isApproved() || !b.NeedsApproval(i)):
		return "it was due at " + plain.Time(b.Due(i)) + ", and is not sent this late without a new approval"
	case state == AwaitingApproval && len(it.Findings) > 0:
		for _, finding := range it.Findings {
			reasons = append(reasons, finding.String())
		}
	case state == AwaitingApproval && it.Ask != "":
		return "the agent asked: " + it.Ask
	case state == Scheduled:
		return "it is due at " + plain.Time(b.Due(i))
	case state == Ready && now.Before(b.Held):
		return "held by the write limits until " + plain.Time(b.Held)
	default:
		return it.reason
	}
	return strings.Join(reasons, "; ")
}

// Refusal returns the violations that refused item i or its thread, or else
// the batch that it is in.
func (b *Batch) Refusal(i int) []batchctx.Violation {
	for !b.Items[i].refused && b.Items[i].Follows != nil {
		i = *b.Items[i].Follows
	}
	return Violations(b.Items[i].Checks)
}

// Sendable returns the items that can go out, now or later, with no further word from
// the owner: the ready, the scheduled, the failed, the unknown and those whose refusal will clear.
func (b *Batch) Sendable(now time.Time) []int {
	return slices.DeleteFunc(b.All(), func(i int) bool { return now.After(b.sendableUntil(i, now)) })
}

// Approved returns the items that were approved or scheduled, and could go out now.
func (b *Batch) Approved(now time.Time) []int {
	return slices.DeleteFunc(b.All(), func(i int) bool {
		from, _ := b.clears(i)
		from = latest(from, b.Due(i))
		return !b.GoesUnasked(i) || now.Before(from) || now.After(b.sendableUntil(i, now))
	})
}

// ExpiredApprovals returns the items that the owner approved and that expired unsent.
func (b *Batch) ExpiredApprovals(now time.Time) []int {
	return slices.DeleteFunc(b.In(now, Expired), func(i int) bool { return !b.Items[i].isApproved() })
}

// Cleared returns the refused items whose wait is over.
func (b *Batch) Cleared(now time.Time) []int {
	return slices.DeleteFunc(b.All(), func(i int) bool {
		from, until := b.clears(i)
		return now.Before(from) || now.After(until)
	})
}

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
		}
		if v.Clears.After(from) {
			from = v.Clears
		}
	}
	return from, from.Add(max(b.TTL, day))
}

// sendableUntil returns when an item that is not known to be sent can no longer go
// out. It is zero if the item is finished or needs an approval first.
func (b *Batch) sendableUntil(i int, now time.Time) time.Time {
	if b.NeedsApproval(i) && !b.Items[i].isApproved() {
		return time.Time{}
	}
	if state := b.State(i, time.Time{}); state == Ready || state == Scheduled || state == Failed || state == Unknown {
		return b.expiry(i, now)
	}
	_, until := b.clears(i)
	return until
}

// editableFor is how long the blobs of an expired item stay for an edit, where
// the item cannot be approved again.
const editableFor = 7 * day

// needsBlobsUntil returns when item i no longer needs its blobs, unless more
// entries come. It is zero if the item is finished.
func (b *Batch) needsBlobsUntil(i int) time.Time {
	switch state := b.State(i, time.Time{}); {
	case state == Sent, state == Rejected:
		return time.Time{}
	case state == Refused && !b.Items[i].refused:
		return b.needsBlobsUntil(*b.Items[i].Follows)
	case state == Refused:
		_, until := b.clears(i)
		return until
	case state == Unknown, b.WasHeld(i):
		return forever()
	}
	return b.Expires(i).Add(editableFor)
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
