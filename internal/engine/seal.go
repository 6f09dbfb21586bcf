package engine

import (
	"context"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// Seal runs the guards over items and records them as a batch. It returns the
// batch's ID if they passed, were refused or wait only for the AppView's index,
// and "" if nothing was recorded. If the same items already wait for the owner, it
// returns their batch.
func (e *Engine) Seal(ctx context.Context, account syntax.DID, items []batchctx.Item) (batchID string, err error) {
	defer e.confirmBlobs(ctx)
	seal, missing, err := e.compose(ctx, account, items)
	if err != nil {
		return "", err
	}
	if err := e.keepBlobs(ctx, seal); err != nil {
		return "", err
	}
	var verdict error
	err = e.runGuards(ctx, e.finder, e.Policy, sealCheck(seal), func(tx *journal.Tx, results []batchctx.Result) error {
		if batchID = sameDraft(tx, seal); batchID != "" {
			return nil
		}
		isRefused := len(journal.Violations(results)) > 0
		if !isRefused {
			if err := e.checkRoom(tx, seal); err != nil {
				return err
			}
		}
		seal.Checks = results
		if isRefused || missing == nil && awaitsOnlyIndex(results) {
			batchID = recordSeal(tx, seal)
		}
		verdict = verdictOn(batchID, results, missing)
		return nil
	})
	if err != nil {
		return "", err
	}
	return batchID, verdict
}

// Check is Seal without the recording. It returns what each guard found.
func (e *Engine) Check(ctx context.Context, account syntax.DID, items []batchctx.Item) (results []batchctx.Result, err error) {
	seal, missing, err := e.compose(ctx, account, items)
	if err != nil {
		return nil, err
	}
	err = e.runGuards(ctx, e.finder, e.Policy, sealCheck(seal), func(_ *journal.Tx, found []batchctx.Result) error {
		results = found
		return verdictOn("", results, missing)
	})
	return results, err
}

// compose makes a seal entry of items, less its checks. missing is a lookup that
// an item needed and did not get.
func (e *Engine) compose(ctx context.Context, account syntax.DID, items []batchctx.Item) (seal *journal.Entry, missing, err error) {
	switch {
	case len(items) == 0:
		return nil, nil, Refuse("", ruleItem, "the batch is empty; give at least one item")
	case len(items) > operation.MaxOps:
		return nil, nil, Refuse("", ruleItem, fmt.Sprintf("the batch has %d items and the limit is %d; split it", len(items), operation.MaxOps))
	}
	blanker := e.blanker(ctx)
	e.finder = e.Finder()
	composer := compose.Composer{Finder: e.finder, Account: account, NewKey: e.Ledger.NewID}
	made, err := composer.Compose(ctx, blankItems(blanker, items))
	for i := range made.Faults {
		made.Faults[i].Guard = ruleItem
		made.Faults[i].Message = blanker.Blank(made.Faults[i].Message) // It may quote a target.
	}
	if made.Faults != nil {
		return nil, nil, &RefusedError{Violations: made.Faults}
	}
	if err != nil {
		return nil, nil, Unavailable(err)
	}
	e.files = made.Files
	seal, err = e.newSeal(journal.Entry{Batch: e.Ledger.NewID(), At: e.Ledger.Now(), Account: account, Drafts: made.Drafts}, false)
	return seal, made.Missing, err
}

// newSeal completes a seal that has its ID, time, account and drafts, apart from
// its checks. It fills in each draft's key and its place in a thread. oneRequest
// says that the drafts can only be sent together.
func (s *Settings) newSeal(seal journal.Entry, oneRequest bool) (*journal.Entry, error) {
	posts, replies, points := map[syntax.ATURI]int{}, map[string]int{}, 0
	var writes []batchctx.Write
	for i := range seal.Drafts {
		d := &seal.Drafts[i]
		d.Key = d.Op.Key(seal.Account)
		points += d.Points()
		w := d.Read(seal.Account)
		writes = append(writes, w)
		if parent, ok := posts[w.Parent.URI]; ok {
			d.Follows = &parent
		}
		if w.Kind == batchctx.KindPost || w.Kind == batchctx.KindReply {
			posts[w.URI] = i
		}
		if w.Kind == batchctx.KindReply && d.Action == operation.Create {
			if first, ok := replies[d.Key]; ok {
				return nil, Refuse("", ruleItem, fmt.Sprintf("items %d and %d are the same reply to the same post; drop one", first+1, i+1), first, i)
			}
			replies[d.Key] = i
		}
	}
	p := s.Policy.At(seal.At)
	seal.Type, seal.TTL, seal.Removed, seal.Policy = journal.TypeSeal, p.Expiry.Milliseconds(), p.Removed(), p.Record()
	s.markApproval(&seal, writes, oneRequest)
	for i := range seal.Drafts {
		d := &seal.Drafts[i]
		if err := checkSize(d, writes[i], seal.Approval && !d.Exempt); err != nil {
			return nil, Refuse("", ruleItem, fmt.Sprintf("item %d: %v", i+1, err), i)
		}
	}
	return &seal, s.checkPoints("", points)
}

// sealCheck asks the guards about every draft of a seal that is yet to be recorded.
func sealCheck(seal *journal.Entry) policy.Check {
	b := journal.NewBatch(seal)
	return policy.Check{Batch: b, Writes: b.Views(b.All()), Due: b.All(), Sealing: true}
}

// sameDraft returns the batch in which the drafts of seal already wait, or "".
func sameDraft(tx *journal.Tx, seal *journal.Entry) string {
	if !seal.Approval {
		return ""
	}
	b := journal.NewBatch(seal)
	for i := range b.Items {
		if b.Items[i].Follows != nil || !b.NeedsApproval(i) {
			continue
		}
		for _, earlier := range tx.DraftsWithKey(b.Account, b.Items[i].Key) {
			if haveSameDrafts(b, earlier) {
				return earlier.ID
			}
		}
	}
	return ""
}

func haveSameDrafts(a, b *journal.Batch) bool {
	if len(a.Items) != len(b.Items) {
		return false
	}
	// A post of a thread names the one before by its rkey, which is new at each seal.
	moves := operation.Moves{}
	for i := range a.Items {
		x, y := &a.Items[i], &b.Items[i]
		if x.Relinked(moves).Key(a.Account) != y.Key || x.AllowBot != y.AllowBot {
			return false
		}
		if x.IsNewPost() {
			moves[x.URI(a.Account)] = batchctx.Ref{URI: y.URI(b.Account)}
		}
	}
	return true
}

// recordSeal appends a seal that has its checks, and returns the batch's ID. If it
// only repeats a refusal, the earlier batch stands for it.
func recordSeal(tx *journal.Tx, seal *journal.Entry) string {
	if len(journal.Violations(seal.Checks)) > 0 {
		if earlier := tx.SameRefusal(journal.NewBatch(seal)); earlier != nil {
			return earlier.ID
		}
	}
	tx.Append(*seal)
	return seal.Batch
}

// verdictOn returns the error for a batch that did not pass. It puts a refusal first,
// since no lookup would lift it.
func verdictOn(batch string, results []batchctx.Result, missing error) error {
	if violations := journal.Violations(results); len(violations) > 0 {
		return &RefusedError{Batch: batch, Violations: violations}
	}
	if err := policy.Undecided(results); err != nil {
		return Unavailable(err)
	}
	return Unavailable(missing)
}

// CheckAccount refuses to act on the batch of another account.
func CheckAccount(b *journal.Batch, account syntax.DID) error {
	if b.Account != account {
		return Refuse(b.ID, RuleSeal, fmt.Sprintf("the batch was sealed for %s, and this write is by %s", b.Account, account))
	}
	return nil
}
