// Package undo takes back what an account sent: it lists the records that can be
// deleted, and deletes them through the guarded client.
package undo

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
	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// perBatch is how many deletes share a batch, and so how often an undo reports
// its progress. They leave one by one: a PDS fails a whole applyWrites if one of
// its records is gone, but accepts a deleteRecord of nothing.
const perBatch = 20

const abandonTimeout = 10 * time.Second

// Do deletes what [List] lists for scope, in batches that it gives to send. It takes
// a scope and not a list, so that no caller can have anything else deleted under the
// mark of an undo.
func Do(ctx context.Context, e *engine.Engine, account syntax.DID, scope ledgerfile.UndoScope, by string,
	send func(batchID string) (ledgerfile.Receipt, error), progress func(done, total int),
) (ledgerfile.UndoList, error) {
	if strings.TrimSpace(by) == "" {
		return ledgerfile.UndoList{}, engine.Refuse("", engine.RuleUndo, "who undoes must not be blank")
	}
	list, err := List(ctx, e, account, scope)
	var left []*ledgerfile.UndoItem
	for i := range list.Items {
		if it := &list.Items[i]; it.Result == ledgerfile.UndoToDelete {
			left = append(left, it)
		}
	}
	total := len(left)
	if err != nil || total == 0 {
		return list, err
	}
	progress(0, total)
	for len(left) > 0 {
		var records []syntax.ATURI
		for _, it := range left[:min(len(left), perBatch)] {
			records = append(records, it.URI)
		}
		batchID, count, err := e.SealUndo(ctx, account, by, left[0].Batch, records)
		if err != nil {
			return list, err
		}
		r, err := send(batchID)
		for i, it := range r.Items {
			if it.State == ledgerfile.Sent {
				left[i].Result = ledgerfile.UndoDeleted
			}
		}
		progress(list.Count(ledgerfile.UndoDeleted), total)
		if err != nil {
			return list, errors.Join(err, abandon(ctx, e, batchID, by, count))
		}
		left = left[count:]
	}
	return list, nil
}

// abandon stops those of a batch's deletes that are not done, even if ctx has ended. They
// are approved, so a running sender would finish an undo that the owner was told had stopped.
func abandon(ctx context.Context, e *engine.Engine, batchID, by string, deletes int) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTimeout)
	defer cancel()
	all := make([]int, deletes)
	for i := range all {
		all[i] = i
	}
	_, err := (*ledgerfile.Ledger)(e.Ledger).Stop(ctx, batchID, by, "the undo stopped before it", all...)
	return err
}

// An undoList is a list in the making.
type undoList struct {
	ledgerfile.UndoList
	sent  map[syntax.ATURI]string // the CID that each record to delete was sent with
	named map[string][]int        // the items of the scope's batch, or the edits in their places
}

// List says what an undo of scope would delete, and what it would leave.
func List(ctx context.Context, e *engine.Engine, account syntax.DID, scope ledgerfile.UndoScope) (ledgerfile.UndoList, error) {
	given := slices.DeleteFunc([]bool{scope.Batch != "", scope.Post != "", !scope.Since.IsZero()}, func(isSet bool) bool { return !isSet })
	if len(given) != 1 || len(scope.Items) > 0 && scope.Batch == "" {
		return ledgerfile.UndoList{}, engine.Refuse("", engine.RuleUndo, "give either a batch, a post or a time since when")
	}
	if scope.Until.IsZero() {
		scope.Until = e.Ledger.Now()
	}
	// What cannot be settled is listed as unknown, and must not hold up the rest.
	_, _ = e.Settle(ctx, account)

	l := undoList{ledgerfile.UndoList{Scope: scope, Items: []ledgerfile.UndoItem{}, Drafts: map[string][]int{}}, map[syntax.ATURI]string{}, map[string][]int{}}
	// These are read first, so that a draft which is approved or goes out meanwhile is on one list or more.
	pending, pendingErr := (*ledgerfile.Ledger)(e.Ledger).Pending(ctx)
	outbox, err := (*ledgerfile.Ledger)(e.Ledger).Outbox(ctx)
	err = cmp.Or(err, pendingErr)
	switch {
	case err != nil:
	case scope.Batch != "":
		err = e.Ledger.View(ctx, func(tx *ledger.Tx) error { return l.addBatch(tx, account) })
	case scope.Post != "":
		err = l.addPost(ctx, e, account)
	default:
		err = e.Ledger.EachTried(ctx, account, scope.Since, func(tx *ledger.Tx, c *ledger.Claim) error {
			for position, w := range slices.Backward(c.Writes) {
				if err := l.add(tx, c, position, c.Batch, w.Item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err == nil {
		err = l.compareWithStored(ctx, e)
	}
	if errors.Is(err, ledger.ErrNoBatch) || errors.Is(err, engine.ErrRefused) {
		return ledgerfile.UndoList{}, err
	}
	if err != nil {
		return ledgerfile.UndoList{}, engine.Unavailable(err)
	}
	l.addDrafts(slices.Concat(pending, outbox), account)
	return l.UndoList, nil
}

func (l *undoList) addDrafts(unsent []ledgerfile.Receipt, account syntax.DID) {
	for _, r := range unsent {
		for _, it := range r.Items {
			isNamed := slices.Contains(l.named[r.Batch], it.Index)
			stops := it.Draft.Outgoing && (isNamed || r.Account == account && !l.Scope.Since.IsZero()) || isNamed && it.State == ledgerfile.AwaitingApproval
			if stops && !slices.Contains(l.Drafts[r.Batch], it.Index) {
				l.Drafts[r.Batch] = append(l.Drafts[r.Batch], it.Index)
			}
		}
	}
}

func (l *undoList) addPost(ctx context.Context, e *engine.Engine, account syntax.DID) error {
	uri, err := compose.ParseTarget(ctx, e.Finder(), l.Scope.Post)
	if errors.As(err, new(compose.BadInput)) {
		return engine.Refuse("", engine.RuleUndo, err.Error())
	}
	if err != nil {
		return err
	}
	if uri.Authority().String() != account.String() {
		return engine.Refuse("", engine.RuleUndo, fmt.Sprintf("%s is not of the account that is logged in, %s", uri, account))
	}
	return e.Ledger.View(ctx, func(tx *ledger.Tx) error {
		known, err := tx.RecordsAt([]syntax.ATURI{uri})
		if err != nil {
			return err
		}
		c, err := tx.LastClaimAt(account, uri)
		it := ledgerfile.UndoItem{Kind: batchctx.KindPost, URI: uri, Result: ledgerfile.UndoGone}
		switch r, isKnown := known[uri]; {
		case err != nil:
			return err
		case isKnown && r.CID == "" && (c == nil || c.State == ledger.Sent):
		case c != nil:
			position := slices.IndexFunc(c.Writes, func(w ledger.Write) bool { return w.URI(account) == uri })
			return l.add(tx, c, position, c.Batch, c.Writes[position].Item)
		case r.Own && !r.Outside && uri.Collection() == operation.Posts: // Its batch was archived.
			it.Result, l.sent[uri] = ledgerfile.UndoToDelete, r.CID
		default:
			return engine.Refuse("", engine.RuleUndo, fmt.Sprintf("this ledger did not send %s; delete it in the app", uri))
		}
		l.Items = append(l.Items, it)
		return nil
	})
}

func (l *undoList) addBatch(tx *ledger.Tx, account syntax.DID) error {
	named, err := tx.Batch(l.Scope.Batch)
	if err != nil {
		return err
	}
	if err := engine.CheckAccount(named, account); err != nil {
		return err
	}
	for _, item := range l.Scope.Items {
		if item < 0 || item >= len(named.Items) {
			return engine.Refuse(named.ID, engine.RuleUndo, fmt.Sprintf("the batch has no item %d", item+1))
		}
	}
	for _, item := range slices.Backward(named.All()) {
		if len(l.Scope.Items) > 0 && !slices.Contains(l.Scope.Items, item) {
			continue
		}
		b, i, err := tx.LastEditOf(named, item) // An edited item went out in the owner's words.
		if err != nil {
			return err
		}
		l.named[b.ID] = append(l.named[b.ID], i)
		it := &b.Items[i]
		c, err := tx.ClaimByID(it.Claim)
		if err != nil {
			return err
		}
		state := b.State(i, tx.Now)
		other := undoItem(b.ID, i, it.Read(account))
		other.At, other.Reason, other.URI = b.Sealed, b.Reason(i, tx.Now), syntax.ATURI(it.Result.URI)
		switch {
		case c != nil && c.State != ledger.Failed && it.MayBeStored():
			if err := l.add(tx, c, it.Position, b.ID, i); err != nil {
				return err
			}
			continue
		case state == ledger.Unknown:
			other.Result = ledgerfile.UndoUnknown
		case state == ledger.Sent:
			other.Result = ledgerfile.UndoKept // Another batch made the record, and Reason names it.
		default:
			continue
		}
		l.Items = append(l.Items, other)
	}
	return nil
}

func undoItem(batch string, index int, w batchctx.Write) ledgerfile.UndoItem {
	return ledgerfile.UndoItem{
		Batch: batch, Index: index, Kind: w.Kind, Text: w.Text, URI: w.URI,
		Target: cmp.Or(w.Parent.URI.String(), w.Subject.URI.String(), w.Convo),
	}
}

// add lists one write of a claim, going by the ledger alone.
func (l *undoList) add(tx *ledger.Tx, c *ledger.Claim, position int, batch string, index int) error {
	w := c.Writes[position]
	if c.Tried.After(l.Scope.Until) {
		return nil
	}
	it := undoItem(batch, index, w.Read(c.Account))
	it.At, it.Result = c.Tried, ledgerfile.UndoKept
	isDeleted, err := tx.IsDeleted(c, it.URI)
	if err != nil {
		return err
	}
	switch {
	case w.Action == operation.Delete:
		if b, err := tx.FindBatch(c.Batch); err != nil || b != nil && b.Undo {
			return err
		}
		it.Reason = "what was deleted cannot be brought back"
	case w.Action == operation.Message:
		it.Reason = "a message cannot be taken back"
	case w.Action == operation.Put:
		it.Reason = "it was a put, which may have replaced a record"
	case !slices.Contains([]string{operation.Posts, operation.Likes, operation.Reposts, operation.Follows}, w.Collection):
		it.Reason = "only posts, likes, reposts and follows are deleted"
	case isDeleted:
		it.Result = ledgerfile.UndoGone
	case c.State == ledger.Unknown:
		it.Result, it.Reason = ledgerfile.UndoUnknown, "it was not found, but may yet arrive"
	default:
		results, err := tx.ResultsOf(c)
		if err != nil {
			return err
		}
		result := results[position]
		it.Result, it.URI = ledgerfile.UndoToDelete, cmp.Or(syntax.ATURI(result.URI), it.URI)
		// Of two creates under one rkey, only the later can still be there.
		if _, listed := l.sent[it.URI]; listed {
			it.Result = ledgerfile.UndoGone
		} else {
			l.sent[it.URI] = result.CID
		}
	}
	l.Items = append(l.Items, it)
	return nil
}

// compareWithStored leaves to delete only the records that are still what the
// ledger sent. The others were deleted or written over, perhaps from outside it.
func (l undoList) compareWithStored(ctx context.Context, e *engine.Engine) error {
	collections := map[syntax.NSID][]syntax.ATURI{}
	for uri := range l.sent {
		collections[uri.Collection()] = append(collections[uri.Collection()], uri)
	}
	for collection, uris := range collections {
		stored, err := e.Finder().Stored(ctx, uris)
		if err != nil {
			return fmt.Errorf("looking at what is stored: %w", err)
		}
		for i := range l.Items {
			switch it := &l.Items[i]; {
			case it.Result != ledgerfile.UndoToDelete || it.URI.Collection() != collection:
			case stored[it.URI] == "":
				it.Result = ledgerfile.UndoGone
			case !ledger.SameRecord(stored[it.URI], l.sent[it.URI]):
				it.Result, it.Reason = ledgerfile.UndoKept, "it was written over after it was sent"
			}
		}
	}
	return nil
}
