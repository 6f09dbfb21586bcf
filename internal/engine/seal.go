package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// Seal runs the guards over items and records them as a batch. It returns the
// batch's ID if they passed, were refused or wait only for the AppView's index,
// and "" if nothing was recorded. If the same items already wait for the owner, it
// returns their batch.
func (e *Engine) Seal(ctx context.Context, account syntax.DID, items []batchctx.Item) (batchID string, err error) {
	return e.sealItems(ctx, account, items, false)
}

// SealToSend is Seal for a caller who resumes the batch at once. Unless an item may
// have to wait, the seal then shares its first claim's wait for the disk.
func (e *Engine) SealToSend(ctx context.Context, account syntax.DID, items []batchctx.Item) (batchID string, err error) {
	return e.sealItems(ctx, account, items, true)
}

func (e *Engine) sealItems(ctx context.Context, account syntax.DID, items []batchctx.Item, isSentAtOnce bool) (batchID string, err error) {
	seal, made, err := e.compose(ctx, account, items)
	if err != nil {
		return "", err
	}
	mayWait := e.Policy.MayHold() || slices.ContainsFunc(seal.Drafts, func(d ledger.Draft) bool {
		return d.Ask != "" || d.AllowBot != "" || !d.SendAt.IsZero() || len(d.OwnLinks(account)) > 0
	})
	defer e.confirmBlobs(ctx, account, made.Files)
	if err := cmp.Or(e.keepRules(ctx), e.keepBlobs(ctx, seal, made.Files)); err != nil {
		return "", err
	}
	var failure error
	err = e.judge(ctx, seal, ledger.Options{NoSync: isSentAtOnce && !mayWait}, func(tx *ledger.Tx, entry *ledger.Entry, b *ledger.Batch) (err error) {
		if batchID, err = sameDraft(tx, b); batchID != "" || err != nil {
			return err
		}
		switch {
		case len(ledger.Violations(entry.Checks)) > 0:
			batchID, err = recordRefused(tx, seal, entry)
		case made.Missing == nil && awaitsOnlyIndex(entry.Checks):
			added := b.All()[entry.ItemOf(0):]
			if err = e.checkRoom(tx, b, added); err == nil {
				tx.Append(*entry)
				batchID, err = b.ID, overtake(tx, b, slices.DeleteFunc(added, func(i int) bool { return !b.WasHeld(i) }), ledger.ByAgent, false)
			}
		}
		failure = errorOf(batchID, entry.Checks, made.Missing)
		return err
	})
	if err != nil {
		return "", err
	}
	return batchID, failure
}

// Check is Seal without the recording. It returns the batch as it would be, or nil.
func (e *Engine) Check(ctx context.Context, account syntax.DID, items []batchctx.Item) (batch *ledger.Batch, err error) {
	seal, made, err := e.compose(ctx, account, items)
	if err != nil {
		return nil, err
	}
	err = e.judge(ctx, seal, ledger.Options{}, func(_ *ledger.Tx, entry *ledger.Entry, b *ledger.Batch) error {
		batch = b
		return errorOf("", entry.Checks, made.Missing)
	})
	return batch, err
}

// CheckAgain returns a batch as a recorded seal or attachment left it, and as e's policy
// would have. In both, the entry's drafts have their own verdicts, and not those of the
// earlier drafts that they follow. tx shows the ledger as it then stood, and e has no platform.
func (e *Engine) CheckAgain(ctx context.Context, tx *ledger.Tx, recorded *ledger.Entry) (was, instead *ledger.Batch, err error) {
	if was, err = batchWith(tx, recorded); err != nil {
		return nil, nil, err
	}
	first := recorded.ItemOf(0)
	if first+len(recorded.Drafts) != len(was.Items) {
		return nil, nil, ledger.ErrNoBatch // An earlier attachment was lost to damage.
	}
	due := was.All()[first:]
	earlier := slices.DeleteFunc(was.In(tx.Now, possibleStates...), func(i int) bool { return i >= first })
	check := policy.Check{Batch: was, Writes: was.Views(append(earlier, due...)), Due: due, Sealing: true}
	check.Findings = e.Policy.Gather(ctx, e.Finder(), was.Account, check.Writes, check.Due, 0)
	results, _, err := e.Policy.Run(tx, check)
	if err != nil {
		return nil, nil, err
	}
	entry := *recorded
	entry.Drafts = slices.Clone(entry.Drafts)
	instead, err = e.markHolds(tx, &entry, check, results)
	if tooLarge, ok := errors.AsType[*RefusedError](err); ok {
		entry.Checks = slices.Concat(results, []batchctx.Result{{Guard: ruleItem, Violations: tooLarge.Violations}})
		instead, err = batchWith(tx, &entry)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, i := range due {
		if p := was.Items[i].Follows; p != nil && *p < first && !was.IsGate(i) {
			was.Items[i].Follows, instead.Items[i].Follows = nil, nil
		}
	}
	return was, instead, nil
}

// judge runs the guards over the drafts of seal. With the ledger still locked, it gives
// then the entry that would record them, and their batch as it would be.
func (e *Engine) judge(ctx context.Context, seal *ledger.Entry, o ledger.Options, then func(*ledger.Tx, *ledger.Entry, *ledger.Batch) error) error {
	place := func(tx *ledger.Tx) (*ledger.Entry, *ledger.Batch, error) {
		named, err := draftsNamedBy(tx, seal.Account, opsOf(seal))
		if err != nil {
			return nil, nil, err
		}
		return entryFor(seal, named, seal.At)
	}
	var entry *ledger.Entry
	run := guardRun{policy: e.Policy, finder: e.finder, options: o}
	run.ask = func(tx *ledger.Tx) (_ policy.Check, err error) {
		var b *ledger.Batch
		if entry, b, err = place(tx); err != nil {
			return policy.Check{}, err
		}
		return policy.Check{Batch: b, Writes: b.Views(b.In(seal.At, possibleStates...)), Due: b.All()[entry.ItemOf(0):], Sealing: true}, nil
	}
	run.then = func(tx *ledger.Tx, check policy.Check, results []batchctx.Result) error {
		if entry.Type == ledger.TypeAttach {
			now, _, err := place(tx)
			if err != nil {
				return err
			}
			if now.Batch != entry.Batch || now.ItemOf(0) != entry.ItemOf(0) {
				return Unavailable(errors.New("a draft that it names has just changed; try again"))
			}
		}
		b, err := e.markHolds(tx, entry, check, results)
		if err != nil {
			return err
		}
		return then(tx, entry, b)
	}
	return e.runGuards(ctx, run)
}

func opsOf(seal *ledger.Entry) (ops []operation.Op) {
	for _, d := range seal.Drafts {
		ops = append(ops, d.Op)
	}
	return ops
}

// compose makes a seal entry of items, less its checks.
func (e *Engine) compose(ctx context.Context, account syntax.DID, items []batchctx.Item) (seal *ledger.Entry, made compose.Composition, err error) {
	switch {
	case len(items) == 0:
		return nil, made, Refuse("", ruleItem, "the batch is empty; give at least one item")
	case len(items) > operation.MaxOps:
		return nil, made, Refuse("", ruleItem, fmt.Sprintf("the batch has %d items and the limit is %d; split it", len(items), operation.MaxOps))
	}
	blanker := e.blanker(ctx)
	e.finder = e.Finder()
	composer := compose.Composer{Finder: e.finder, Account: account, NewKey: e.Ledger.NewID, Waiting: e.waitingPost}
	made, err = composer.Compose(ctx, blankItems(blanker, items))
	for i := range made.Faults {
		made.Faults[i].Guard = ruleItem
		made.Faults[i].Message = blanker.Blank(made.Faults[i].Message) // It may quote a target.
	}
	switch {
	case made.Faults != nil:
		return nil, made, &RefusedError{Violations: made.Faults}
	case err != nil:
		return nil, made, Unavailable(err)
	case len(made.Drafts) > operation.MaxOps:
		return nil, made, Refuse("", ruleItem, fmt.Sprintf("with its gates the batch has %d items, and the limit is %d; split it", len(made.Drafts), operation.MaxOps))
	}
	for i, d := range made.Drafts {
		if err := checkSendAt(d.SendAt, e.Ledger.Now(), e.Policy.Expiry); err != nil {
			return nil, made, refuseItem(i, err)
		}
		if err := e.checkScheduledBlobs(ctx, account, i, d); err != nil {
			return nil, made, err
		}
	}
	seal, err = e.newSeal(ledger.Entry{Account: account, Drafts: made.Drafts})
	return seal, made, err
}

// newSeal completes a seal that has its account and drafts, apart from its checks and
// its holds. It gives each draft the earlier one that it names, and a key if it has none.
func (e *Engine) newSeal(seal ledger.Entry) (*ledger.Entry, error) {
	created, replies, points := map[syntax.ATURI]int{}, map[string]int{}, 0
	for i := range seal.Drafts {
		d := &seal.Drafts[i]
		if d.Key == "" {
			d.Key = d.Op.Key(seal.Account)
		}
		points += d.Points()
		w := d.Read(seal.Account)
		if err := checkSize(d, w); err != nil {
			return nil, refuseItem(i, err)
		}
		for uri := range d.OwnLinks(seal.Account) {
			if named, ok := created[uri]; ok && (d.Follows == nil || named > *d.Follows) {
				d.Follows = &named
			}
		}
		if d.Action == operation.Create || operation.HasText(w.Kind) {
			created[w.URI] = i
		}
		if w.Kind == batchctx.KindReply && d.Action == operation.Create {
			if first, ok := replies[d.Key]; ok {
				return nil, Refuse("", ruleItem, fmt.Sprintf("items %d and %d are the same reply to the same post; drop one", first+1, i+1), first, i)
			}
			replies[d.Key] = i
		}
	}
	seal.Type, seal.Batch, seal.At = ledger.TypeSeal, e.Ledger.NewID(), e.Ledger.Now()
	p := e.Policy.At(seal.At)
	seal.TTL, seal.Removed, seal.Policy = p.Expiry.Milliseconds(), p.Removed(), p.Record()
	return &seal, e.checkPoints("", points)
}

// sameDraft returns the batch in which the drafts of b, which is new, already wait, or "".
func sameDraft(tx *ledger.Tx, b *ledger.Batch) (string, error) {
	for i := range b.Items {
		if b.Items[i].Follows != nil || !b.WasHeld(i) {
			continue
		}
		batches, err := tx.DraftsByKey(b.Account, b.Items[i].Key)
		if err != nil {
			return "", err
		}
		for _, earlier := range batches {
			if earlier.ID != b.ID && haveSameDrafts(b, earlier) {
				return earlier.ID, nil
			}
		}
	}
	return "", nil
}

func haveSameDrafts(a, b *ledger.Batch) bool {
	if len(a.Items) != len(b.Items) {
		return false
	}
	// A post of a thread names the one before by its rkey, which is new at each seal.
	moves := operation.Moves{}
	for i := range a.Items {
		x, y := &a.Items[i], &b.Items[i]
		if x.Relinked(moves).Key(a.Account) != y.Key || x.AllowBot != y.AllowBot || x.Ask != y.Ask || !x.SendAt.Equal(y.SendAt) {
			return false
		}
		if x.IsNewPost() {
			moves[x.URI(a.Account)] = batchctx.Ref{URI: y.URI(b.Account)}
		}
	}
	return true
}

// recordRefused records drafts that the guards refused, and returns the ID of the batch
// that stands for them, if the ledger keeps one. entry is seal, or its attachment.
func recordRefused(tx *ledger.Tx, seal, entry *ledger.Entry) (string, error) {
	if entry.Type == ledger.TypeAttach {
		entry = refusedAlone(seal, entry)
	}
	return tx.AppendRefused(entry)
}

// errorOf returns the error for a batch that did not pass. It puts a refusal first,
// since no lookup would lift it.
func errorOf(batch string, results []batchctx.Result, missing error) error {
	if violations := ledger.Violations(results); len(violations) > 0 {
		return &RefusedError{Batch: batch, Violations: violations}
	}
	return Unavailable(cmp.Or(policy.Undecided(results), missing))
}
