package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// A draft that waits has the address that its record will have, and an agent may name
// that in later writes. Such a write is attached to the draft's batch as one more
// item, so that it waits for the draft and falls with it. Once the draft is sent its
// CID is seldom the one that the agent was given, and the real one takes its place.

// A namedDraft is a draft, now or once, that a write names by its address.
type namedDraft struct {
	uri   syntax.ATURI
	batch *ledger.Batch // the one that holds its latest edit, or nil if that was archived
	item  int
	// givenCIDs are those that it had before it was sent, one for each edit.
	givenCIDs []string
	stored    batchctx.Ref    // once it is sent
	earlier   []*ledger.Batch // all that have held it, with batch first
}

func (n namedDraft) state(now time.Time) ledger.State {
	switch {
	case n.batch != nil:
		return n.batch.State(n.item, now)
	case n.stored.CID != "":
		return ledger.Sent
	}
	return ledger.Expired
}

// canNeverGo reports whether the record will not exist, unless the owner steps in.
func (n namedDraft) canNeverGo(now time.Time) bool {
	return slices.Contains([]ledger.State{ledger.Rejected, ledger.Refused, ledger.Expired}, n.state(now))
}

// waits reports whether n is a draft that has yet to leave. n may be nil.
func (n *namedDraft) waits(now time.Time) bool {
	return n != nil && n.batch != nil && slices.Contains(n.batch.Waiting(now), n.item)
}

// draftAt returns the draft that has had the address uri, or nil.
func draftAt(tx *ledger.Tx, uri syntax.ATURI) (*namedDraft, error) {
	batches, err := tx.BatchesWithAddress(uri)
	if len(batches) == 0 {
		return nil, err
	}
	n := &namedDraft{uri: uri, batch: batches[0], item: batches[0].ItemAt(uri), earlier: batches}
	result := n.batch.Items[n.item].Result
	n.stored = batchctx.Ref{URI: syntax.ATURI(result.URI), CID: result.CID}
	for _, b := range batches {
		n.givenCIDs = append(n.givenCIDs, b.CIDsAt(uri)...)
	}
	return n, nil
}

// draftsNamedBy returns the drafts that ops name, in the order of their addresses. It
// leaves out the records that ops themselves create.
func draftsNamedBy(tx *ledger.Tx, account syntax.DID, ops []operation.Op) (named []namedDraft, _ error) {
	links := operation.Moves{}
	for _, op := range ops {
		maps.Copy(links, op.OwnLinks(account))
	}
	for _, op := range ops {
		if op.Action == operation.Create {
			delete(links, op.URI(account))
		}
	}
	for _, uri := range slices.Sorted(maps.Keys(links)) {
		n, err := draftOrArchivedAt(tx, uri)
		if err != nil {
			return nil, err
		}
		if n == nil {
			continue
		}
		if n.canNeverGo(tx.Now) {
			isAnother, err := wasPostedAt(tx, account, uri, links[uri].CID)
			if err != nil {
				return nil, err
			}
			if isAnother {
				continue
			}
		}
		named = append(named, *n)
	}
	return named, nil
}

// wasPostedAt reports whether the latest write at uri stored a record, with cid if that is given.
func wasPostedAt(tx *ledger.Tx, account syntax.DID, uri syntax.ATURI, cid string) (bool, error) {
	c, err := tx.LastClaimAt(account, uri)
	return c != nil && c.State == ledger.Sent && slices.ContainsFunc(c.Writes, func(w ledger.Write) bool {
		return w.URI(account) == uri && w.Action != operation.Delete && (cid == "" || cid == w.CID)
	}), err
}

// draftOrArchivedAt is draftAt that also finds a draft whose batch was archived.
func draftOrArchivedAt(tx *ledger.Tx, uri syntax.ATURI) (*namedDraft, error) {
	if n, err := draftAt(tx, uri); n != nil || err != nil {
		return n, err
	}
	archived, err := tx.ArchivedDraftAt(uri)
	if archived == nil {
		return nil, err
	}
	return &namedDraft{uri: uri, givenCIDs: archived.Given, stored: batchctx.Ref{URI: uri, CID: archived.Stored}}, nil
}

// withRealCIDs returns op with the stored CID of each named draft that has been sent,
// where op has one that the draft had before.
func withRealCIDs(op operation.Op, account syntax.DID, named []namedDraft, now time.Time) operation.Op {
	links, moves := op.OwnLinks(account), operation.Moves{}
	for _, n := range named {
		if n.state(now) == ledger.Sent && slices.Contains(n.givenCIDs, links[n.uri].CID) {
			moves[n.uri] = n.stored
		}
	}
	return op.Relinked(moves)
}

// entryFor returns the entry that records the drafts of seal, and the batch as it would
// then be. That is seal itself, unless it names a draft that is not yet stored.
func entryFor(seal *ledger.Entry, named []namedDraft, now time.Time) (*ledger.Entry, *ledger.Batch, error) {
	entry := *seal
	entry.At, entry.Drafts = now, slices.Clone(seal.Drafts)
	if named != nil {
		for i, op := range allWithRealCIDs(opsOf(seal), seal.Account, named, now) {
			entry.Drafts[i].Op, entry.Drafts[i].Key = op, op.Key(seal.Account)
		}
	}
	var parent *ledger.Batch
	for _, n := range named {
		if n.canNeverGo(now) {
			return nil, nil, Refuse("", RuleSeal, n.absence(now))
		}
		if n.state(now) != ledger.Sent && (parent == nil || n.batch.After(parent)) {
			parent = n.batch
		}
	}
	if parent == nil {
		return &entry, ledger.NewBatch(&entry), nil
	}

	first := len(parent.Items)
	if first+len(entry.Drafts) > operation.MaxOps {
		return nil, nil, Refuse("", ruleItem, fmt.Sprintf("batch %s, which it has to wait for, would have over %d items; send it once that batch has gone", parent.ID, operation.MaxOps))
	}
	attach := ledger.Entry{Type: ledger.TypeAttach, At: now, Batch: parent.ID, Account: seal.Account, Auto: seal.Auto, Drafts: entry.Drafts}
	for i := range attach.Drafts {
		d := &attach.Drafts[i]
		attach.Items = append(attach.Items, first+i)
		if d.Follows != nil {
			d.Follows = new(first + *d.Follows)
			continue
		}
		for uri := range d.OwnLinks(seal.Account) {
			if item := parent.ItemAt(uri); item >= 0 && (d.Follows == nil || item > *d.Follows) {
				d.Follows = &item
			}
		}
		switch isFirst := parent.ItemAt(d.URI(seal.Account)) < 0; {
		case d.RestrictedPost(seal.Account) == "":
		case isFirst:
			d.Action, d.Swap = operation.Create, nil // Only so can it share its post's request.
			d.Key = d.Op.Key(seal.Account)
		case d.Action == operation.Create:
			return nil, nil, Refuse("", ruleItem, "the post has such a gate already; put it to change it")
		}
	}
	b := parent.Clone()
	b.Apply(&attach)
	return &attach, b, nil
}

// absence says why a write that names n is refused.
func (n namedDraft) absence(now time.Time) string {
	if n.batch == nil {
		return fmt.Sprintf("it names %s, a draft that was never sent; drop it", n.uri)
	}
	return fmt.Sprintf("it names %s, a draft in batch %s that is %s (%s); drop it", n.uri, n.batch.ID, n.state(now), n.batch.Reason(n.item, now))
}

// refusedAlone returns the seal of drafts whose attachment the guards refused. They are
// recorded as a batch of their own, so that the draft which they name is left as it was.
func refusedAlone(seal, attach *ledger.Entry) *ledger.Entry {
	first := attach.ItemOf(0)
	own := func(items []int) (shifted []int) {
		for _, i := range items {
			if i >= first {
				shifted = append(shifted, i-first)
			}
		}
		return shifted
	}
	alone := *seal
	alone.At, alone.Checks = attach.At, nil
	for _, r := range attach.Checks {
		kept := batchctx.Result{Guard: r.Guard, Observed: r.Observed, Measured: own(r.Measured), Abstained: own(r.Abstained)}
		for _, v := range r.Violations {
			// With no time at which it clears, it is never sent without the draft.
			kept.Violations = append(kept.Violations, batchctx.Violation{Guard: v.Guard, Items: own(v.Items), Message: v.Message, Owner: v.Owner})
		}
		alone.Checks = append(alone.Checks, kept)
	}
	return &alone
}

// checkNamedDrafts stops an attempt that names a record which is not stored, and is not
// in the attempt either. It returns the attempt with the real CIDs of the others.
func (d *decision) checkNamedDrafts(a attempt) (attempt, error) {
	if a.again != nil || d.pending != nil {
		return a, nil
	}
	named, err := draftsNamedBy(d.tx, d.account, a.ops)
	if err != nil || named == nil {
		return a, err
	}
	for _, n := range named {
		switch {
		case n.canNeverGo(d.tx.Now):
			v := batchctx.Violation{Guard: RuleSeal, Items: a.itemsNaming(n.uri), Message: n.absence(d.tx.Now), Owner: batchctx.Say("It points to a draft that was not sent.")}
			d.record(ledger.Entry{Type: ledger.TypeRefusal, Items: v.Items, Checks: []batchctx.Result{{Guard: RuleSeal, Violations: []batchctx.Violation{v}}}})
			return a, &RefusedError{Batch: d.batch.ID, Violations: []batchctx.Violation{v}}
		case n.state(d.tx.Now) != ledger.Sent:
			return a, Unavailable(&unsentDraftError{n.uri, n.batch.ID, a.itemsNaming(n.uri)})
		}
	}
	a.ops = allWithRealCIDs(a.ops, d.account, named, d.tx.Now)
	for n, op := range a.ops {
		a.writes[n] = d.batch.View(a.writes[n].Index, op)
	}
	return a, nil
}

// An unsentDraftError says that some items of a request name a draft that still waits.
type unsentDraftError struct {
	uri   syntax.ATURI
	batch string // the draft's
	items []int
}

func (e *unsentDraftError) Error() string {
	return fmt.Sprintf("it names %s, a draft in batch %s that has yet to be sent", e.uri, e.batch)
}

func (a attempt) itemsNaming(uri syntax.ATURI) (items []int) {
	for n, op := range a.ops {
		if _, ok := op.OwnLinks(a.batch.Account)[uri]; ok {
			items = append(items, a.writes[n].Index)
		}
	}
	return items
}

// allWithRealCIDs is withRealCIDs for the operations of one request. A change to one
// record changes the CID by which the later ones name it.
func allWithRealCIDs(ops []operation.Op, account syntax.DID, named []namedDraft, now time.Time) (changed []operation.Op) {
	moves := operation.Moves{}
	for _, given := range ops {
		op := withRealCIDs(given, account, named, now).Relinked(moves)
		if cid, err := op.CID(); err == nil && !slices.Equal(op.Record, given.Record) {
			moves[op.URI(account)] = batchctx.Ref{URI: op.URI(account), CID: cid}
		}
		changed = append(changed, op)
	}
	return changed
}

// accept reports whether the caller is to be told of success although err says that
// its write waits, and if so prepares that answer.
func (d *decision) accept(err error) bool {
	refusal, ok := errors.AsType[*RefusedError](err)
	if !ok || refusal.waits == nil || d.asked == nil || d.Policy.Waiting != policy.WaitingAccept {
		return false
	}
	d.waiting, d.matches = operation.Waiting{Batch: refusal.Batch, State: string(ledger.Scheduled)}, nil
	if errors.Is(err, ErrAwaitingApproval) {
		d.waiting.State = string(ledger.AwaitingApproval)
	}
	for _, i := range d.Part.items {
		m := match{item: i, state: d.batch.State(i, d.tx.Now), result: d.batch.Items[i].Result}
		if m.state != ledger.Sent {
			m.result = futureResult(d.batch, i)
		}
		d.matches = append(d.matches, m)
	}
	return true
}

// futureResult returns what the caller of item i is told while it waits.
func futureResult(b *ledger.Batch, i int) operation.Result {
	it := &b.Items[i]
	if it.Action == operation.Message {
		return operation.Result{ID: fmt.Sprintf("%s-%d", b.ID, i+1), Rev: b.ID, SentAt: it.Added.Format(syntax.AtprotoDatetimeLayout)}
	}
	cid, _ := it.CID() // It was checked when it was sealed.
	return operation.Result{URI: b.Operation(i).URI(b.Account).String(), CID: cid}
}

// waitingPost returns the post at uri as if it were fetched, if it is a draft that has
// yet to be sent. Otherwise it returns nil.
func (e *Engine) waitingPost(ctx context.Context, uri syntax.ATURI) (*batchctx.Fetched, error) {
	return ledger.Query(ctx, e.Ledger, func(tx *ledger.Tx) (*batchctx.Fetched, error) {
		n, err := draftAt(tx, uri)
		if n == nil || n.state(tx.Now) == ledger.Sent {
			return nil, err
		}
		return operation.ReadFetched(batchctx.Ref{URI: uri, CID: futureResult(n.batch, n.item).CID}, n.batch.Items[n.item].Record)
	})
}
