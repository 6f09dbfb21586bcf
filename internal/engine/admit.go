package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// maySend stops an attempt that the ledger rules out, before any lookup is made
// for it. If this client wants approval for an item that was sealed without, the
// batch begins to await it here.
func (s *Settings) maySend(b *lockedBatch, a attempt) error {
	for _, asked := range a.writes {
		i, now := asked.Index, b.tx.Now
		sendable := func() bool { state := b.Standing(i, now); return state == journal.Ready || state == journal.Failed }
		if sendable() && !b.NeedsApproval(i) && s.Policy.NeedsApproval(b.Account, asked) {
			b.record(journal.Entry{Type: journal.TypeAsk})
		}
		if !sendable() && !b.isNewDraft() {
			return refuseByState(b.Batch, i, now)
		}
	}
	if b.Undo { // The owner pauses first, and then takes back what went out.
		return b.write.lacksCode
	}
	return cmp.Or(paused(b.tx), b.write.lacksCode)
}

// paused returns the error for the pause that is in force, or nil.
func paused(tx *journal.Tx) error {
	p := tx.Paused()
	if p == nil {
		return nil
	}
	return fmt.Errorf("%w (%s)", ErrPaused, plain.Line(fmt.Sprintf("%s, at %s: %s", p.By, plain.Time(p.At), p.Reason)))
}

// admit runs the guards over an attempt and, if they pass it and it fits the
// budget, records the claim under which it may leave. Both happen under one
// lock, so what the guards saw in the ledger still holds for the claim.
func (s *Settings) admit(b *lockedBatch, a attempt, found lookup.Findings, newID func() string) (*journal.Claim, error) {
	now := b.tx.Now
	writes, due := a.scope(now, live...)
	checks := s.Policy.Run(b.tx, b.Batch, writes, due, found)
	if len(journal.Violations(checks)) > 0 {
		return nil, s.recordRefusal(b, due, checks, found)
	}
	if err := policy.Undecided(checks); err != nil {
		return nil, Unavailable(err)
	}

	if b.isNewDraft() {
		if err := b.write.remote.checkRoom(b.tx, b.write.seal); err != nil {
			return nil, err
		}
		b.write.seal.Checks = checks
		b.bind()
		return nil, refuseByState(b.Batch, a.items()[0], now)
	}
	if a.again != nil {
		claim := *a.again
		claim.Attempts++
		b.bind()
		b.tx.Append(journal.Entry{Type: journal.TypeRetry, Batch: claim.Batch, Claim: claim.ID})
		return &claim, nil
	}
	e := journal.Entry{Type: journal.TypeClaim, At: now, Batch: b.ID, Claim: newID(), Account: b.Account}
	if b.unrecorded {
		b.write.seal.Checks = checks
	} else {
		e.Checked, e.Checks = due, checks
	}
	if removed := s.Policy.At(now).Removed(); !maps.Equal(removed, b.Removed) {
		e.Removed = removed
	}
	if err := s.fitBudget(b, due); err != nil {
		return nil, err
	}
	for n, op := range a.ops {
		cid, err := op.CID()
		if err != nil {
			return nil, Refuse(b.ID, RuleRequest, err.Error())
		}
		view := a.writes[n]
		to, _ := found.Recipients(view) // If that lookup failed, a guard that needed it has said so.
		e.Writes = append(e.Writes, journal.Write{
			Item: view.Index, Op: op, Key: b.write.matches[a.matches[n]].key, CID: cid,
			Kind: view.Kind, Parent: view.Parent.URI.String(), Addressed: view.Addressed, To: to, After: b.write.learnt.latest[op.Convo],
		})
	}
	b.record(e)
	return journal.NewClaim(&e), nil
}

// recordRefusal refuses the request. Items become Refused only if they would
// fail as they were sealed: a fault that the request added can be put right,
// and so can one that an approval still to come would cure.
func (s *Settings) recordRefusal(b *lockedBatch, due []int, checks []batchctx.Result, found lookup.Findings) error {
	refusal := &RefusedError{Batch: b.ID, Violations: journal.Violations(checks)}
	if b.unrecorded {
		b.write.seal.Checks = checks
		refusal.Batch = recordSeal(b.tx, b.write.seal)
		return refusal
	}
	sealed := b.Views(b.In(b.tx.Now, append(live, journal.AwaitingApproval)...))
	lasting := journal.Violations(s.Policy.Run(b.tx, b.Batch, sealed, due, found))
	e := journal.Entry{Type: journal.TypeRefusal, At: b.tx.Now, Checked: due, Checks: checks}
	for _, i := range due {
		// Before a batch's first write, one lasting violation refuses all of it.
		if slices.ContainsFunc(lasting, func(v batchctx.Violation) bool { return !b.Started || journal.Names(v, i) }) {
			e.Items = append(e.Items, i)
		}
	}
	if !b.Repeats(&e) {
		b.record(e)
	}
	return refusal
}
