package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// An agent that takes its draft for stored may delete it, or put another post in its
// place. Either withdraws the draft, and neither reaches the PDS as a delete or a put.

// emptyAddresses returns the addresses among those that ops delete which a draft has had
// that can never go, and at which nothing else is stored.
func (e *Engine) emptyAddresses(ctx context.Context, account syntax.DID, ops []operation.Op) ([]syntax.ATURI, error) {
	if !slices.ContainsFunc(ops, func(op operation.Op) bool { return op.Action == operation.Delete }) {
		return nil, nil
	}
	uris, err := ledger.Query(ctx, e.Ledger, func(tx *ledger.Tx) (uris []syntax.ATURI, _ error) {
		for _, op := range ops {
			if op.Action != operation.Delete {
				continue
			}
			n, err := draftOrArchivedAt(tx, op.URI(account))
			if err != nil {
				return nil, err
			}
			if n != nil && n.canNeverGo(tx.Now) {
				uris = append(uris, n.uri)
			}
		}
		return uris, nil
	})
	if err != nil {
		return nil, err
	}
	stored, err := e.Finder().CIDs(ctx, uris...)
	return slices.DeleteFunc(uris, func(uri syntax.ATURI) bool { return stored[uri] != "" }), err
}

// withdraw answers a request that only deletes drafts which were never sent, by rejecting
// those that still could be. It reports whether the request was one.
func (d *decision) withdraw() (bool, error) {
	drafts, anyWaits := map[syntax.ATURI]*namedDraft{}, false
	var done matches
	for _, op := range d.Request.Ops {
		if op.Action != operation.Delete {
			continue
		}
		n, err := draftOrArchivedAt(d.tx, op.URI(d.account))
		if err != nil {
			return false, err
		}
		if n.waits(d.tx.Now) || n != nil && n.canNeverGo(d.tx.Now) && slices.Contains(d.empty, n.uri) {
			drafts[n.uri], done = n, append(done, match{op: op, state: ledger.Sent})
			anyWaits = anyWaits || n.waits(d.tx.Now)
		}
	}
	if len(done) < len(d.Request.Ops) {
		if anyWaits {
			return false, Refuse("", RuleRequest, "it deletes a draft that has yet to be sent, among other writes; delete that in a request of its own")
		}
		return false, nil
	}
	var rejections []ledger.Entry
	for _, m := range done {
		n := drafts[m.op.URI(d.account)]
		changes, err := d.tx.WaitingChanges(n.uri)
		if err != nil {
			return false, err
		}
		for _, c := range changes {
			if c.Action == operation.Put { // A delete may be of a record that is stored.
				rejections = append(rejections, overtaken(c, ledger.ByAgent))
			}
		}
		if n.batch == nil || n.state(d.tx.Now) == ledger.Rejected {
			continue
		}
		if n.batch.IsGate(n.item) {
			post := &n.batch.Items[*n.batch.Items[n.item].Follows]
			if post.Decision.Type == ledger.TypeApprove && drafts[post.URI(d.account)] == nil {
				return false, Refuse(n.batch.ID, RuleSeal, "the owner approved the post with this gate; delete the gate once the post has gone")
			}
		}
		rejections = append(rejections, n.withdrawal("it deleted the draft"))
	}
	for _, rejection := range rejections {
		d.tx.Append(rejection)
	}
	d.matches = done
	return true, nil
}

func (n namedDraft) withdrawal(reason string) ledger.Entry {
	return ledger.Entry{Type: ledger.TypeReject, Batch: n.batch.ID, Items: []int{n.item}, By: ledger.ByAgent, Reason: reason}
}

// putAsCreate makes the put of a post a create, if nothing is stored at its address. Only
// a create has an address that later writes wait for, and only a create can share a
// request with its gate.
func (e *Engine) putAsCreate(ctx context.Context, account syntax.DID, r *operation.Request) error {
	if r.Ops[0].Collection != operation.Posts {
		return nil
	}
	create, uri := r.Ops[0], r.Ops[0].URI(account)
	create.Action = operation.Create
	n, err := ledger.Query(ctx, e.Ledger, func(tx *ledger.Tx) (*namedDraft, error) { return draftAt(tx, uri) })
	waits := n.waits(e.Ledger.Now())
	if err != nil || !waits && !e.Policy.MayHold() {
		return err
	}
	stored, err := e.Finder().CIDs(ctx, uri)
	if err != nil || stored[uri] != "" {
		return err
	}
	isAsExpected := r.SwapRecord.Kind() != '"'
	if waits && len(r.SwapRecord) > 0 {
		isRepeated := func(b *ledger.Batch) bool { return b.Items[b.ItemAt(uri)].Key == create.Key(account) }
		isAsExpected = isCID(r.SwapRecord, futureResult(n.batch, n.item).CID) || slices.ContainsFunc(n.earlier, isRepeated)
		if isAsExpected {
			r.SwapRecord = jsontext.Value("null") // The PDS never had the draft.
		}
	}
	if isAsExpected {
		r.Ops[0] = create
	}
	return nil
}

// replacedDraft returns the waiting draft whose place the request's post takes, or nil.
// It refuses any other write of a post at such an address.
func (d *decision) replacedDraft() (*namedDraft, error) {
	for _, op := range d.asked {
		if op.Collection != operation.Posts || op.Action == operation.Delete || op.RKey == "" {
			continue
		}
		n, err := draftAt(d.tx, op.URI(d.account))
		switch {
		case err != nil:
			return nil, err
		case !n.waits(d.tx.Now):
		case d.Request.Route == operation.PutRecord && op.Action == operation.Create:
			return n, nil
		default:
			return nil, Refuse("", RuleRequest, fmt.Sprintf("a draft that has yet to be sent has the address %s; to change it, use putRecord, with no swapRecord or the draft's CID", n.uri))
		}
	}
	return nil, nil
}

// replace makes the pending post wait at least as long as old would have. It prepares the
// entries that withdraw old, and move what waited for it to the new post.
func (d *decision) replace(old *namedDraft) error {
	now, item, post := d.tx.Now, d.pending.ItemOf(0), &d.pending.Drafts[0]
	if old.batch.NeedsApproval(old.item) {
		post.Ask = cmp.Or(old.batch.Items[old.item].Ask, "this replaces its earlier text, in batch "+old.batch.ID)
	}
	// It must wait for something, since only a draft that was held is known by its address.
	if due := old.batch.Due(old.item); post.Ask == "" || due.After(now) {
		post.SendAt = latest(due, now.Add(time.Second))
	}
	d.batch.Items[item].Ask, d.batch.Items[item].SendAt = post.Ask, post.SendAt

	withdrawal := old.withdrawal("it put another text in its place, in batch " + d.batch.ID)
	withdrawal.At = now
	if d.batch.ID == old.batch.ID {
		d.batch.Apply(&withdrawal)
	}
	attach, leftOut := old.followersAfter(d.batch, now)
	if leftOut || d.batch.State(item, now) == ledger.Rejected || item+len(attach.Drafts) >= operation.MaxOps {
		return Refuse("", RuleRequest, "what waits for the draft at this address cannot move to another text; delete the draft, and post again")
	}
	d.afterPending = []ledger.Entry{withdrawal}
	if attach.Drafts != nil {
		d.afterPending = append(d.afterPending, attach)
	}
	return nil
}

// followersAfter returns the entry that attaches what waits for n to the last item of b.
// No approval moves with it. leftOut is set if an item names n but waits for another.
func (n namedDraft) followersAfter(b *ledger.Batch, now time.Time) (attach ledger.Entry, leftOut bool) {
	attach = ledger.Entry{Type: ledger.TypeAttach, At: now, Batch: b.ID, Account: b.Account}
	moved := map[int]int{n.item: len(b.Items) - 1}
	for _, i := range n.batch.Waiting(now) {
		it := n.batch.Items[i]
		if it.Follows == nil {
			continue
		}
		follows, ok := moved[*it.Follows]
		if !ok {
			_, namesIt := it.OwnLinks(b.Account)[n.uri]
			leftOut = leftOut || namesIt
			continue
		}
		moved[i] = len(b.Items) + len(attach.Drafts)
		it.Follows, it.NotBefore = &follows, n.batch.Due(i)
		it.Exempt = !n.batch.NeedsApproval(i) || n.batch.IsGate(i)
		if it.Redate {
			it.Op = it.Redated(now)
		}
		for _, finding := range it.Findings {
			finding.Items = []int{moved[i]}
			attach.Checks = append(attach.Checks, batchctx.Result{Guard: finding.Guard, Rulings: []batchctx.Ruling{finding}})
		}
		attach.Approval = attach.Approval || !it.Exempt
		attach.Items, attach.Drafts = append(attach.Items, moved[i]), append(attach.Drafts, it.Draft)
	}
	return attach, leftOut
}
