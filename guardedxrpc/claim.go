package guardedxrpc

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// errOvertaken means that the ledger changed between a match and its claim.
var errOvertaken = errors.New("another sender got there first")

// lookUp asks the platform everything that the guards will want, so that the
// ledger is never locked across the network.
func (w *write) lookUp(ctx context.Context, p parcel) (lookup.Findings, error) {
	f := w.finder()
	for _, asked := range p.writes {
		if p.again == nil {
			if err := w.checkMentions(ctx, f, asked); err != nil {
				return lookup.Findings{}, err
			}
		}
	}
	// An item may be approved between here and the claim.
	writes, due := w.scope(p, w.ledger.Now(), append(live, journal.AwaitingApproval)...)
	return f.Gather(ctx, w.account, writes, due), nil
}

// checkAndClaim runs the guards and, in the same critical section, takes the
// right to send p. The claim is durable when it returns.
func (w *write) checkAndClaim(ctx context.Context, p parcel, found lookup.Findings) (claim *journal.Claim, err error) {
	err = decide(ctx, w.ledger, func(tx *journal.Tx) error {
		before := w.slots
		if err := w.match(tx); err != nil {
			return err
		}
		if !slices.EqualFunc(before, w.slots, func(a, b slot) bool { return a.state == b.state && !w.inDoubt(b) }) {
			return errOvertaken
		}
		for _, i := range p.items() {
			if state := w.batch.Standing(i, tx.Now); state != journal.Ready && state != journal.Failed {
				return refuseByState(w.batch, i, tx.Now)
			}
		}

		writes, due := w.scope(p, tx.Now, live...)
		checks := w.guard.policy.Run(tx, w.batch, writes, due, found)
		if len(journal.Violations(checks)) > 0 {
			return w.recordRefusal(tx, due, checks, found)
		}
		if err := policy.Undecided(checks); err != nil {
			return unavailable(err)
		}

		e := journal.Entry{Checked: due, Checks: checks}
		if w.seal != nil {
			w.seal.Checks, e = checks, journal.Entry{}
		}
		if p.again != nil {
			claim = new(*p.again)
			claim.Attempts++
			tx.Append(journal.Entry{Type: journal.TypeRetry, Batch: claim.Batch, Claim: claim.ID})
			return nil
		}
		if err := w.fitLimits(tx, due); err != nil {
			return err
		}
		claim, err = w.recordClaim(tx, e, p, found)
		return err
	})
	return claim, err
}

func (w *write) recordClaim(tx *journal.Tx, e journal.Entry, p parcel, found lookup.Findings) (*journal.Claim, error) {
	e.Type, e.At, e.Batch, e.Claim, e.Account = journal.TypeClaim, tx.Now, w.batchID, w.ledger.NewID(), w.account
	if removed := w.guard.policy.Removed(); !maps.Equal(removed, w.batch.Removed) {
		e.Removed = removed
	}
	for n, op := range p.ops {
		cid, err := op.CID()
		if err != nil {
			return nil, refuse(w.batchID, ruleRequest, err.Error())
		}
		view := p.writes[n]
		to, _ := found.Recipients(view) // A guard that needed them has said so.
		e.Writes = append(e.Writes, journal.Write{
			Item: view.Index, Op: op, Key: w.slots[p.slots[n]].key, CID: cid,
			Kind: view.Kind, Parent: view.Parent.URI.String(), Addressed: view.Addressed, To: to,
		})
	}
	w.record(tx, e)
	return journal.NewClaim(&e), nil
}

// recordRefusal refuses the request. Items become Refused only if they would
// fail as they were sealed: a fault that the request added can be put right,
// and so can one that an approval still to come would cure.
func (w *write) recordRefusal(tx *journal.Tx, due []int, checks []batchctx.Result, found lookup.Findings) error {
	refusal := &RefusedError{Batch: w.batchID, Violations: journal.Violations(checks)}
	if w.seal != nil {
		w.seal.Checks = checks
		w.recordSeal(tx)
		return refusal
	}
	sealed := w.batch.Views(w.batch.In(tx.Now, append(live, journal.AwaitingApproval)...))
	lasting := journal.Violations(w.guard.policy.Run(tx, w.batch, sealed, due, found))
	e := journal.Entry{Type: journal.TypeRefusal, Checked: due, Checks: checks}
	for _, i := range due {
		if slices.ContainsFunc(lasting, func(v batchctx.Violation) bool { return !w.batch.Started || journal.Names(v, i) }) {
			e.Items = append(e.Items, i)
		}
	}
	w.record(tx, e)
	return refusal
}
