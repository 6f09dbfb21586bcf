package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

const ruleEdit = "edit"

// editable is the states of an item that has certainly not gone out, and yet could.
var editable = []ledger.State{ledger.AwaitingApproval, ledger.Scheduled, ledger.Ready, ledger.Failed, ledger.Expired}

// An edit is the owner's new text for one item.
type edit struct {
	item   int
	by     string
	reason string
	op     operation.Op // the item's own, with the new text
}

// Edit seals an item again with another text, as approved, and rejects the old
// one. It returns the new batch's ID. If it fails, it has recorded nothing.
func (e *Engine) Edit(ctx context.Context, account syntax.DID, batchID string, item int, by, text, reason string) (id string, err error) {
	if strings.TrimSpace(by) == "" {
		return "", Refuse(batchID, ruleEdit, "who edits must not be blank")
	}
	old, err := e.Ledger.Batch(ctx, batchID)
	if errors.Is(err, ledger.ErrNoBatch) {
		return "", err
	} else if err != nil {
		return "", Unavailable(err)
	}
	if err := cmp.Or(CheckAccount(old, account), hasText(old, item)); err != nil {
		return "", err
	}
	_, lacks, _ := policy.Restore(old.Policy, e.Policy) // policyFor reports its error.
	if e.Policy, _, err = e.policyFor(ctx, old, true); err != nil {
		return "", err
	}
	f, ed := e.Finder(), edit{item: item, by: by, reason: reason}
	composer := compose.Composer{Finder: f, Account: account}
	if ed.op, err = composer.Rewrite(ctx, old.Items[item].Op, e.blanker(ctx).Blank(text)); err != nil {
		return "", inputError(batchID, ruleItem, fmt.Errorf("item %d: %w", item+1, err), item)
	}
	id, err = ledger.Query(ctx, e.Ledger, func(tx *ledger.Tx) (string, error) { return ed.doneAlready(tx, old) })
	if err != nil || id != "" {
		return id, Unavailable(err)
	}
	seal, err := e.sealEdit(ctx, ed, old)
	if err != nil {
		return "", err
	}
	run := guardRun{policy: e.Policy, finder: f}
	run.ask = func(*ledger.Tx) (policy.Check, error) {
		b := ledger.NewBatch(seal)
		return policy.Check{Batch: b, Writes: b.Views(b.All()), Due: b.All(), Sealing: true}, nil
	}
	run.then = func(tx *ledger.Tx, _ policy.Check, results []batchctx.Result) (err error) {
		if old, err = tx.Batch(batchID); err != nil { // It may have changed during the lookups.
			return err
		}
		if id, err = ed.doneAlready(tx, old); err != nil || id != "" {
			return err
		}
		if moved, err := ed.thread(old, tx.Now); err != nil {
			return err
		} else if !slices.Equal(moved, seal.Items) {
			return Unavailable(errors.New("another post of the thread was sent or rejected meanwhile; edit it again"))
		}
		seal.Checks = results
		ran := slices.DeleteFunc(slices.Clone(seal.Checks), func(r batchctx.Result) bool { return slices.Contains(lacks, r.Guard) })
		if err := errorOf("", ran, nil); err != nil {
			return err
		}
		ed.record(tx, old, seal)
		id = seal.Batch
		return nil
	}
	err = e.runGuards(ctx, run)
	return id, err
}

func hasText(b *ledger.Batch, item int) error {
	if item < 0 || item >= len(b.Items) {
		return Refuse(b.ID, ruleEdit, fmt.Sprintf("there is no item %d; the batch has %d", item+1, len(b.Items)))
	}
	if kind := b.Items[item].Read(b.Account).Kind; !operation.HasText(kind) {
		return Refuse(b.ID, ruleEdit, fmt.Sprintf("item %d is a %s, which has no text; approve or reject it", item+1, kind), item)
	}
	return nil
}

// doneAlready returns the batch that the same edit made earlier, or "".
func (ed edit) doneAlready(tx *ledger.Tx, old *ledger.Batch) (string, error) {
	b, n, err := tx.EditOf(old, ed.item)
	if b == nil || b.Items[n].Read(b.Account).Text != ed.op.Read(b.Account).Text {
		return "", err
	}
	return b.ID, nil
}

// thread returns the item and the other unsent posts of its thread, in order. They
// move together, because each names the one before by the hash of its record. So do the
// writes of one request, because a repeat of it is answered from one batch.
func (ed edit) thread(b *ledger.Batch, now time.Time) (items []int, err error) {
	first := ed.item
	for p := b.Items[first].Follows; p != nil && b.State(*p, now) != ledger.Sent; p = b.Items[first].Follows {
		first = *p
	}
	isOneRequest := (b.Auto != "" || b.Replaces != "") && !b.Items[first].IsAttached
	for i := range b.Items {
		isFirst := i == first || isOneRequest && b.Items[i].Follows == nil && !b.Items[i].IsAttached
		if p := b.Items[i].Follows; !isFirst && (p == nil || !slices.Contains(items, *p)) {
			continue
		}
		switch state := b.State(i, now); {
		case slices.Contains(editable, state):
			items = append(items, i)
		case state == ledger.Unknown:
			refusal := Refuse(b.ID, ruleEdit, fmt.Sprintf("item %d may have been sent; settle it first", i+1), i)
			refusal.Violations[0].Owner = batchctx.Say("It, or another part of its thread, may have been sent. Resolve that in the history first.")
			return nil, refusal
		}
	}
	if !slices.Contains(items, ed.item) {
		message := fmt.Sprintf("item %d is %s, so it cannot be edited", ed.item+1, b.State(ed.item, now))
		if reason := b.Reason(ed.item, now); reason != "" {
			message += " (" + reason + ")"
		}
		refusal := Refuse(b.ID, ruleEdit, message, ed.item)
		refusal.Violations[0].Owner = batchctx.Say("It is ", b.State(ed.item, now), " by now, so it cannot be edited.")
		return nil, refusal
	}
	return items, nil
}

// sealEdit returns the new batch's entry, less its checks.
func (e *Engine) sealEdit(ctx context.Context, ed edit, old *ledger.Batch) (*ledger.Entry, error) {
	now := e.Ledger.Now()
	items, err := ed.thread(old, now)
	if err != nil {
		return nil, err
	}
	drafts, moves := make([]ledger.Draft, len(items)), old.Moves()
	for n, i := range items {
		d := old.Items[i].Draft
		if i == ed.item {
			d.Op = ed.op
		}
		if d.Pin { // The guards would take a change to the profile since for a loss.
			request := operation.Request{Ops: []operation.Op{d.Op}}
			if err := onCurrentProfile(ctx, e.Finder(), old.Account, &request); err != nil {
				return nil, Unavailable(err)
			}
			d.Op = request.Ops[0]
		}
		d.Op, d.Key, d.Follows, d.NotBefore = d.Relinked(moves), "", nil, time.Time{}
		if due := old.Due(i); due.After(now) {
			d.NotBefore = due
		}
		if d.Redate {
			d.Op = d.Redated(now)
		}
		drafts[n] = d
	}
	seal, err := e.newSeal(ledger.Entry{Account: old.Account, Drafts: drafts, Replaces: old.ID, Items: items})
	if err != nil {
		return nil, err
	}
	// The old policy goes on record, since the client's may lack the agent's Go code.
	seal.Approval, seal.TTL, seal.Removed, seal.Policy = true, old.TTL.Milliseconds(), old.Removed, old.Policy
	for n, i := range items {
		// What only waited for the item before it goes on doing so. A gate does too, or
		// its post would leave without it.
		d := &seal.Drafts[n]
		d.Exempt = i != ed.item && d.Follows != nil && (!old.NeedsApproval(i) || old.IsGate(i))
	}
	return seal, nil
}

// record appends the edit. In this order, a crash that keeps only the first rows
// loses no draft, and leaves no two approved.
func (ed edit) record(tx *ledger.Tx, old *ledger.Batch, seal *ledger.Entry) {
	tx.Append(*seal)
	tx.Append(ledger.Entry{
		Type: ledger.TypeReject, Batch: old.ID, Items: seal.Items, By: ed.by,
		Reason: ledger.EditRejection(seal.Batch, ed.reason), ReplacedBy: seal.Batch,
	})
	for n, i := range seal.Items {
		was := &old.Items[i]
		approval := ledger.Entry{Type: ledger.TypeApprove, Batch: seal.Batch, Items: []int{n}, By: ed.by}
		if was.Decision.Until.After(tx.Now) {
			approval.Until = was.Decision.Until
		}
		// The owner has not seen a new finding, but needs no rule's warning of their own words.
		if slices.ContainsFunc(ledger.Asks(seal.Checks, n), func(f batchctx.Ruling) bool { return !was.HasShown(f) && (f.Rule == "" || i != ed.item) }) {
			continue
		}
		if i != ed.item {
			if state := old.State(i, tx.Now); seal.Drafts[n].Exempt || state == ledger.AwaitingApproval || state == ledger.Expired {
				continue
			}
			approval.By = cmp.Or(was.Decision.By, ed.by)
		}
		tx.Append(approval)
	}
}

// Answer seals the owner's own text for a post or a conversation, as approved, and takes
// that target from the agent. It returns the batch's ID. If it fails, it has recorded nothing.
func (e *Engine) Answer(ctx context.Context, account syntax.DID, target, by, text string) (id string, err error) {
	if strings.TrimSpace(by) == "" {
		return "", Refuse("", ruleItem, "who answers must not be blank")
	}
	item := batchctx.Message(target, text)
	if strings.Contains(target, "://") {
		item = batchctx.Reply(target, text)
	}
	// Asking makes it a draft that waits, and so one that an approval sends.
	seal, made, err := e.compose(ctx, account, []batchctx.Item{item.Ask(by)})
	if err != nil {
		return "", err
	}
	if err := e.keepRules(ctx); err != nil {
		return "", err
	}
	seal.By = by
	err = e.judge(ctx, seal, ledger.Options{}, func(tx *ledger.Tx, entry *ledger.Entry, b *ledger.Batch) error {
		if err := errorOf("", entry.Checks, made.Missing); err != nil {
			return err
		}
		i, draft := entry.ItemOf(0), &entry.Drafts[0]
		draft.Ask, draft.NotBefore = "", time.Time{}
		if answered := b.Target(i); answered != "" {
			tx.Append(ledger.Entry{Type: ledger.TypeLeave, Account: account, Target: answered, By: by, Reason: "the owner answers it"})
		}
		tx.Append(*entry)
		// The owner has yet to see a guard's finding, but needs no rule's warning of their own words.
		if !slices.ContainsFunc(ledger.Asks(entry.Checks, i), func(f batchctx.Ruling) bool { return f.Rule == "" }) {
			tx.Append(ledger.Entry{Type: ledger.TypeApprove, Batch: b.ID, Items: []int{i}, By: by})
		}
		id = b.ID
		return nil
	})
	return id, err
}

// SealUndo records, as approved by the owner, a batch that deletes the first few of
// records: as many as the write limits have room for. The guards run when it is sent.
// source is the batch that made the first, which an error names.
func (e *Engine) SealUndo(ctx context.Context, account syntax.DID, by, source string, records []syntax.ATURI) (batchID string, count int, err error) {
	err = e.locked(ctx, func(tx *ledger.Tx) error {
		var drafts []ledger.Draft
		points := 0
		for _, uri := range records {
			op := operation.Op{Action: operation.Delete, Collection: uri.Collection().String(), RKey: uri.RecordKey().String()}
			points += op.Points()
			if points > min(e.Hourly, e.Daily) {
				break
			}
			until, err := e.fitsAt(tx, account, points)
			if err != nil {
				return err
			}
			if until.After(tx.Now) && drafts == nil {
				return &HeldError{Batch: source, Points: points, Until: until}
			}
			if until.After(tx.Now) {
				break
			}
			drafts = append(drafts, ledger.Draft{Op: op})
		}
		seal, err := e.newSeal(ledger.Entry{Account: account, Drafts: drafts, Undo: true})
		if err != nil {
			return err
		}
		seal.Approval = true
		b := ledger.NewBatch(seal)
		tx.Append(*seal)
		tx.Append(ledger.Entry{Type: ledger.TypeApprove, Batch: b.ID, Items: b.All(), By: by})
		batchID, count = b.ID, len(drafts)
		return overtake(tx, b, b.All(), by, false)
	})
	return batchID, count, err
}
