package engine

import (
	"cmp"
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
// and "" if nothing was recorded.
func (e *Engine) Seal(ctx context.Context, account syntax.DID, items []batchctx.Item) (batchID string, err error) {
	defer e.confirmBlobs(ctx)
	var verdict error
	err = e.judge(ctx, account, items, true, func(tx *journal.Tx, seal *journal.Entry, missing error) {
		refused := len(journal.Violations(seal.Checks)) > 0
		if !refused {
			if verdict = remoteOf(ctx).checkRoom(tx, seal); verdict != nil {
				return
			}
		}
		if refused || missing == nil && awaitsOnlyIndex(seal.Checks) {
			batchID = recordSeal(tx, seal)
		}
		verdict = verdictOn(batchID, seal.Checks, missing)
	})
	if err != nil {
		return "", err
	}
	return batchID, verdict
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

// Check is Seal without the recording. It returns what each guard found.
func (e *Engine) Check(ctx context.Context, account syntax.DID, items []batchctx.Item) (results []batchctx.Result, err error) {
	var verdict error
	err = e.judge(ctx, account, items, false, func(_ *journal.Tx, seal *journal.Entry, missing error) {
		results, verdict = seal.Checks, verdictOn("", seal.Checks, missing)
	})
	return results, cmp.Or(err, verdict)
}

// judge makes a seal entry of items, runs the guards over it, and hands it to
// then with the ledger still locked. missing is a lookup that an item needed
// and did not get. keep says that then may record the seal, whose blobs must
// therefore be kept first.
func (e *Engine) judge(ctx context.Context, account syntax.DID, items []batchctx.Item, keep bool, then func(tx *journal.Tx, seal *journal.Entry, missing error)) error {
	if len(items) == 0 {
		return Refuse("", ruleItem, "the batch is empty; give at least one item")
	} else if len(items) > operation.MaxOps {
		return Refuse("", ruleItem, fmt.Sprintf("the batch has %d items and the limit is %d; split it", len(items), operation.MaxOps))
	}
	f, blanker := e.Finder(), e.blanker(ctx)
	composer := compose.Composer{Finder: f, Account: account, NewKey: e.Ledger.NewID}
	made, err := composer.Compose(ctx, blankItems(blanker, items))
	for i := range made.Faults {
		made.Faults[i].Guard = ruleItem
		made.Faults[i].Message = blanker.Blank(made.Faults[i].Message) // It may quote a target.
	}
	if made.Faults != nil {
		return &RefusedError{Violations: made.Faults}
	} else if err != nil {
		return Unavailable(err)
	}
	e.files, e.looked = made.Files, f
	seal, err := e.newSeal(journal.Entry{Batch: e.Ledger.NewID(), At: e.Ledger.Now(), Account: account, Drafts: made.Drafts}, false)
	if err != nil {
		return err
	}
	if remoteOf(ctx) != nil {
		askBeforeBots(e.Policy, seal)
	}
	b := journal.NewBatch(seal)
	writes := b.Views(b.All())
	found, err := e.gatherFor(ctx, f, e.Policy, b, writes, b.All())
	if err == nil && keep {
		err = e.keepBlobs(ctx, seal)
	}
	if err != nil {
		return err
	}
	return e.locked(ctx, func(tx *journal.Tx) error {
		seal.Checks = e.Policy.Run(tx, b, writes, b.All(), found)
		then(tx, seal, made.Missing)
		return nil
	})
}

// verdictOn returns the error for a batch that did not pass. It puts a refusal first,
// since no lookup would lift it.
func verdictOn(batch string, checks []batchctx.Result, missing error) error {
	if violations := journal.Violations(checks); len(violations) > 0 {
		return &RefusedError{Batch: batch, Violations: violations}
	}
	if err := policy.Undecided(checks); err != nil {
		return Unavailable(err)
	}
	return Unavailable(missing)
}

// newSeal completes a seal that has its ID, time, account and drafts, apart from
// its checks. It fills in each draft's key and its place in a thread. oneRequest
// says that the drafts can only be sent together.
func (s *Settings) newSeal(seal journal.Entry, oneRequest bool) (*journal.Entry, error) {
	account, drafts, writes := seal.Account, seal.Drafts, make([]batchctx.Write, len(seal.Drafts))
	posts, replies := map[syntax.ATURI]int{}, map[string]int{}
	for i := range drafts {
		d := &drafts[i]
		d.Key = d.Op.Key(account)
		w := d.Read(account)
		writes[i] = w
		if err := checkSize(d, w); err != nil {
			return nil, Refuse("", ruleItem, fmt.Sprintf("item %d: %v", i+1, err), i)
		}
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
	markApproval(p.NeedsApproval, &seal, writes, oneRequest)
	return &seal, nil
}
