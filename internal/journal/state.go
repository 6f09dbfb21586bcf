package journal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// State is where an item stands. ledgerfile.State documents each.
type State string

// The states.
const (
	Refused          State = "refused"
	AwaitingApproval State = "awaiting_approval"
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
	if it.Follows != nil {
		if s := b.State(*it.Follows, now); s == Refused || s == Rejected || s == Expired {
			return s
		}
	}
	switch {
	case b.NeedsApproval(i) && it.Decision.Type != TypeApprove:
		return AwaitingApproval
	case now.After(b.Expires(i)):
		return Expired
	case it.outcome == Failed:
		return Failed
	}
	return Ready
}

// Expires returns when item i may no longer be sent.
func (b *Batch) Expires(i int) time.Time {
	it, from := &b.Items[i], b.Sealed
	if it.Decision.Type == TypeApprove {
		from = it.Decision.At
	}
	if it.reopened.After(from) {
		from = it.reopened
	}
	return from.Add(b.TTL)
}

// NeedsApproval reports whether item i may be sent only on the owner's word.
func (b *Batch) NeedsApproval(i int) bool { return b.Approval && !b.Items[i].Exempt }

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
		return fmt.Sprintf("it follows item %d in a thread, which is %s", *it.Follows+1, state)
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
