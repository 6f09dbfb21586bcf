package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// draftingSlack is how far a record's createdAt may be from its seal, and still
// be taken for the time of drafting and not a date that the caller meant.
const draftingSlack = 5 * time.Minute

// markApproval says in a new seal which of its drafts wait for the owner. writes
// is what guards see of them. Those that go out together wait together: the
// posts of a thread, or all of them if oneRequest is set.
func (s *Settings) markApproval(seal *journal.Entry, writes []batchctx.Write, oneRequest bool) {
	group, waits := make([]int, len(seal.Drafts)), map[int]bool{}
	for i, d := range seal.Drafts {
		if d.Follows != nil {
			group[i] = group[*d.Follows]
		} else if !oneRequest {
			group[i] = i
		}
		// The owner's own code does not vouch for a remote agent's reason to reach a bot.
		if s.Policy.NeedsApproval(seal.Account, writes[i]) || s.Remote && d.AllowBot != "" {
			waits[group[i]], seal.Approval = true, true
		}
	}
	for i := range seal.Drafts {
		d := &seal.Drafts[i]
		d.Exempt = seal.Approval && !waits[group[i]]
		d.Redate = waits[group[i]] && d.Action == operation.Create && seal.At.Sub(d.CreatedAt()).Abs() < draftingSlack
	}
}

// dated returns item i's operation with the time at which it is sent, if it has
// waited for the owner since its createdAt. Under the time of drafting it would
// appear far down its readers' feeds.
func dated(b *journal.Batch, i int, op operation.Op, now time.Time) operation.Op {
	if at := op.CreatedAt(); b.Items[i].Redate && b.Sealed.Sub(at).Abs() < draftingSlack && now.Sub(b.Sealed) > time.Second {
		return op.Redated(now)
	}
	return op
}

// usePolicyOf chooses the policy for a write under a sealed batch: the client's
// own or, where that is asked for, the one that the seal recorded.
func (e *Engine) usePolicyOf(ctx context.Context, w *write) error {
	b, err := e.Ledger.Batch(ctx, w.Batch)
	if err != nil {
		return LedgerError(w.Batch, err)
	}
	p, missingGuard, err := e.policyFor(b, w.Part.sealedPolicy)
	e.usePolicy(p)
	w.missingGuard = missingGuard
	return err
}

// policyFor returns the policy to judge b by. missingGuard says that nothing of b
// may be sent from here, because its seal names a guard in Go that this client
// does not have.
func (s *Settings) policyFor(b *journal.Batch, sealed bool) (p *policy.Policy, missingGuard, err error) {
	if len(b.Policy) == 0 {
		return s.Policy, nil, nil // The client's own is the default, refined.
	}
	recorded, lacks, err := policy.Restore(b.Policy, s.Policy)
	if err != nil {
		return s.Policy, nil, Unavailable(err)
	}
	if lacks = recorded.Refusing(lacks); lacks != nil {
		missingGuard = Unavailable(fmt.Errorf("batch %s was sealed under %q, which is Go code that this program lacks; the agent that sealed it can send it", b.ID, lacks))
	}
	if p = s.Policy; sealed || s.SealedPolicy {
		s.Live.Tighten(recorded)
		p, err = s.Choice.Refine(recorded)
	}
	return p, missingGuard, Unavailable(err)
}
