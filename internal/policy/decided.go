package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// These checks hold the agent to what the owner has decided. They are no guards, so no
// policy turns them off. Each has a result only if it has something to say.

const (
	ruleRejected = "rejected before"
	// rejectionLasts is how long a write that equals a rejected one needs an approval.
	rejectionLasts = 24 * time.Hour
)

// checkRejected holds a new draft for the owner if they have lately rejected or edited
// the same. Otherwise a delay, or the lack of an Ask, would let it out unread.
func (f *facts) checkRejected() []batchctx.Result {
	r, b := batchctx.Result{Guard: ruleRejected}, f.Batch
	for _, w := range f.Writes {
		if !f.Sealing || !slices.Contains(f.Due, w.Index) {
			continue
		}
		it := &b.Items[w.Index]
		if isOwnersText := (b.By != "" || b.Replaces != "") && !it.IsAttached; isOwnersText {
			continue
		}
		rejected, err := f.tx.LatestRejection(b.Account, operation.ContentKey(w), it.Key)
		if err != nil {
			r.Fail(w, err)
		}
		if f.tx.Now.Sub(rejected).Abs() >= rejectionLasts {
			continue
		}
		r.Measured = append(r.Measured, w.Index)
		r.Rulings = append(r.Rulings, batchctx.Ruling{Then: batchctx.ThenAsk, Violation: batchctx.Violation{
			Guard: r.Guard, Items: []int{w.Index},
			Message: fmt.Sprintf("%s is the same as a draft that the owner turned down at %s", w, plain.Time(rejected)),
			Owner:   batchctx.Say("You rejected or edited the same draft within the last day."),
		}})
	}
	if r.Rulings == nil && r.Undecided == nil {
		return nil
	}
	return []batchctx.Result{r}
}

// checkLeft refuses the agent's answers to what the owner has left unanswered.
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
