package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	defer e.confirmBlobs(ctx, account)
	seal, missing, err := e.compose(ctx, account, items)
	if err != nil {
		return "", err
	}
	if err := cmp.Or(e.keepRules(ctx), e.keepBlobs(ctx, seal)); err != nil {
		return "", err
	}
	var verdict error
	err = e.judge(ctx, seal, func(tx *ledger.Tx, entry *ledger.Entry, b *ledger.Batch) (err error) {
		if batchID, err = sameDraft(tx, b); batchID != "" || err != nil {
			return Unavailable(err)
		}
		switch {
		case len(ledger.Violations(entry.Checks)) > 0:
			batchID, err = recordRefused(tx, seal, entry)
		case missing == nil && awaitsOnlyIndex(entry.Checks):
			if err = e.checkRoom(tx, b, b.All()[entry.ItemOf(0):]); err == nil {
				tx.Append(*entry)
				batchID = b.ID
			}
		}
		verdict = verdictOn(batchID, entry.Checks, missing)
		return err
	})
	if err != nil {
		return "", err
	}
	return batchID, verdict
}

// Check is Seal without the recording. It returns what each guard found, and the
// batch as it would be.
func (e *Engine) Check(ctx context.Context, account syntax.DID, items []batchctx.Item) (results []batchctx.Result, batch *ledger.Batch, err error) {
	seal, missing, err := e.compose(ctx, account, items)
	if err != nil {
		return nil, nil, err
	}
	err = e.judge(ctx, seal, func(_ *ledger.Tx, entry *ledger.Entry, b *ledger.Batch) error {
		results, batch = entry.Checks, b
		return verdictOn("", results, missing)
	})
	return results, batch, err
}

// judge runs the guards over the drafts of seal. With the ledger still locked, it gives
// then the entry that would record them, and their batch as it would be.
func (e *Engine) judge(ctx context.Context, seal *ledger.Entry, then func(*ledger.Tx, *ledger.Entry, *ledger.Batch) error) error {
	var ops []operation.Op
	for _, d := range seal.Drafts {
		ops = append(ops, d.Op)
	}
	place := func(tx *ledger.Tx) (*ledger.Entry, *ledger.Batch, error) {
		named, err := draftsNamedBy(tx, seal.Account, ops)
		if err != nil {
			return nil, nil, err
		}
		return entryFor(seal, named, seal.At)
	}
	var entry *ledger.Entry
	var check policy.Check
	var verdict error
	err := e.Ledger.View(ctx, func(tx *ledger.Tx) error {
		var b *ledger.Batch
		if entry, b, verdict = place(tx); verdict == nil {
			check = policy.Check{Batch: b, Writes: b.Views(b.In(tx.Now, possibleStates...)), Due: b.All()[entry.ItemOf(0):], Sealing: true}
		}
		return nil
	})
	if err := cmp.Or(Unavailable(err), verdict); err != nil {
		return err
	}
	return e.runGuards(ctx, e.finder, e.Policy, &check, func(tx *ledger.Tx, results []batchctx.Result) error {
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
	})
}

// compose makes a seal entry of items, less its checks. missing is a lookup that
// an item needed and did not get.
func (e *Engine) compose(ctx context.Context, account syntax.DID, items []batchctx.Item) (seal *ledger.Entry, missing, err error) {
	switch {
	case len(items) == 0:
		return nil, nil, Refuse("", ruleItem, "the batch is empty; give at least one item")
	case len(items) > operation.MaxOps:
		return nil, nil, Refuse("", ruleItem, fmt.Sprintf("the batch has %d items and the limit is %d; split it", len(items), operation.MaxOps))
	}
	blanker := e.blanker(ctx)
	e.finder = e.Finder()
	waiting, err := e.waitingPosts(ctx, compose.OwnTargets(account, items))
	if err != nil {
		return nil, nil, err
	}
	composer := compose.Composer{Finder: e.finder, Account: account, NewKey: e.Ledger.NewID, Waiting: waiting}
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
	for i, d := range made.Drafts {
		if err := checkSendAt(d.SendAt, e.Ledger.Now(), e.Policy.Expiry); err != nil {
			return nil, nil, Refuse("", ruleItem, fmt.Sprintf("item %d: %v", i+1, err), i)
		}
	}
	if len(made.Drafts) > operation.MaxOps {
		return nil, nil, Refuse("", ruleItem, fmt.Sprintf("with its gates the batch has %d items, and the limit is %d; split it", len(made.Drafts), operation.MaxOps))
	}
	e.files = made.Files
	seal, err = e.newSeal(ledger.Entry{Batch: e.Ledger.NewID(), At: e.Ledger.Now(), Account: account, Drafts: made.Drafts})
	return seal, made.Missing, err
}

// newSeal completes a seal that has its ID, time, account and drafts, apart from its
// checks and its holds. It fills in each draft's key, and the earlier one that it names.
func (s *Settings) newSeal(seal ledger.Entry) (*ledger.Entry, error) {
	created, replies, points := map[syntax.ATURI]int{}, map[string]int{}, 0
	for i := range seal.Drafts {
		d := &seal.Drafts[i]
		d.Key, d.Follows = d.Op.Key(seal.Account), nil
		points += d.Points()
		w := d.Read(seal.Account)
		if err := checkSize(d, w, false); err != nil {
			return nil, Refuse("", ruleItem, fmt.Sprintf("item %d: %v", i+1, err), i)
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
	p := s.Policy.At(seal.At)
	seal.Type, seal.TTL, seal.Removed, seal.Policy = ledger.TypeSeal, p.Expiry.Milliseconds(), p.Removed(), p.Record()
	return &seal, s.checkPoints("", points)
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
	id, err := tx.AppendRefused(entry)
	return id, Unavailable(err)
}

// verdictOn returns the error for a batch that did not pass. It puts a refusal first,
// since no lookup would lift it.
func verdictOn(batch string, results []batchctx.Result, missing error) error {
	if violations := ledger.Violations(results); len(violations) > 0 {
		return &RefusedError{Batch: batch, Violations: violations}
	}
	if err := policy.Undecided(results); err != nil {
		return Unavailable(err)
	}
	return Unavailable(missing)
}

// CheckAccount refuses to act on the batch of another account.
func CheckAccount(b *ledger.Batch, account syntax.DID) error {
	if b.Account != account {
		return Refuse(b.ID, RuleSeal, fmt.Sprintf("the batch was sealed for %s, and this write is by %s", b.Account, account))
	}
	return nil
}

// A Prospect is what a seal would make of one item.
type Prospect struct {
	batchctx.Write
	State  ledger.State // Refused, AwaitingApproval, Scheduled or Ready
	SendAt time.Time
	IsGate bool
}

// ProspectsOf returns those of the newest items of b, a batch that [Engine.Check] returned.
func ProspectsOf(b *ledger.Batch, results []batchctx.Result) (all []Prospect) {
	isRefused := len(ledger.Violations(results)) > 0
	now := b.Items[len(b.Items)-1].Added
	for _, w := range b.Views(slices.DeleteFunc(b.All(), func(i int) bool { return !b.Items[i].Added.Equal(now) })) {
		p := Prospect{Write: w, State: b.State(w.Index, now), IsGate: b.IsGate(w.Index)}
		if isRefused {
			p.State = ledger.Refused
		} else if due := b.Due(w.Index); due.After(now) {
			p.SendAt = due
		}
		all = append(all, p)
	}
	return all
}

// ProspectsInstead returns what e's policy would have made of the recorded batch b
// when it was sealed. results are that policy's, for writes.
func (e *Engine) ProspectsInstead(tx *ledger.Tx, b *ledger.Batch, writes []batchctx.Write, results []batchctx.Result) (all []Prospect, err error) {
	holds, err := e.holdsOf(tx, b, writes, results, b.Auto != "")
	if err != nil {
		return nil, err
	}
	isRefused := len(ledger.Violations(results)) > 0
	for _, w := range writes {
		h := holds[w.Index]
		p := Prospect{Write: w, State: ledger.Ready, SendAt: e.firstTime(*h, b.Sealed), IsGate: b.IsGate(w.Index)}
		switch {
		case isRefused:
			p.State, p.SendAt = ledger.Refused, time.Time{}
		case h.Ask:
			p.State = ledger.AwaitingApproval
		case !p.SendAt.IsZero():
			p.State = ledger.Scheduled
		}
		all = append(all, p)
	}
	return all, nil
}
