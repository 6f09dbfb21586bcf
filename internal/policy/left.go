package policy

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// checkLeft refuses the agent's answers to what the owner has left unanswered. It is the
// owner's decision and no guard, so no policy turns it off. It has a result only if it
// has something to say.
func (f *facts) checkLeft() []batchctx.Result {
	r := batchctx.Result{Guard: ledger.RuleLeft}
	for _, w := range f.Writes {
		if w.Sent || !slices.Contains(f.Due, w.Index) {
			continue
		}
		leave, err := f.leaveOn(w)
		if err != nil {
			r.Fail(w, err)
		}
		if leave == nil {
			continue
		}
		until := "do not answer that post again"
		if w.Convo != "" {
			until = "write nothing more there until they write again"
		}
		r.Measured = append(r.Measured, w.Index)
		r.Violations = append(r.Violations, batchctx.Violation{
			Guard: r.Guard, Items: []int{w.Index},
			Message: plain.Line(fmt.Sprintf("%s answers what the owner chose to leave (%s); drop it, and %s", w, leave.Reason, until)),
			Owner:   batchctx.Say("You chose that the agent is not to answer this."),
		})
	}
	if r.Violations == nil && r.Undecided == nil {
		return nil
	}
	return []batchctx.Result{r}
}

// leaveOn returns the leave entry that stands against w, or nil.
func (f *facts) leaveOn(w batchctx.Write) (*ledger.Entry, error) {
	b := f.Batch
	target := ledger.TargetOf(w, b.Account)
	isOwnersText := b.By != "" || b.Replaces != ""
	if target == "" || isOwnersText && f.Sealing {
		return nil, nil
	}
	leave, err := f.tx.LatestLeave(b.Account, target)
	if leave == nil {
		return nil, err
	}
	if made := b.Items[w.Index].Decision; made.Type == ledger.TypeApprove && !made.At.Before(leave.At) {
		return nil, nil
	}
	if w.Convo == "" {
		return leave, nil
	}
	since := f.since(lookup.Sent{Convo: w.Convo, Result: operation.Result{SentAt: leave.At.UTC().Format(syntax.AtprotoDatetimeLayout)}})
	if since.Err != nil || since.Answered {
		return nil, since.Err
	}
	return leave, nil
}
