package audit

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// findingName stands where a guard's name would, in the findings that hold a draft.
const findingName = "written outside"

// drafts are an account's unsent items, by what an outside write can share with them.
type drafts struct {
	account   syntax.DID
	byAddress map[syntax.ATURI]item
	byContent map[string][]item
	byParent  map[string][]item

	found      map[item]bool // in the repo, during this look
	isRestored bool          // this look has sent the approved drafts back to the owner
}

type item struct {
	batch string
	index int
}

// contentOf is the same for two operations that a reader could not tell apart.
func contentOf(op operation.Op, account syntax.DID) string {
	if content := op.ContentKey(account); content != "" {
		return content
	}
	if op.Action == operation.Put { // A look may not know that a record was there before.
		op.Action = operation.Create
	}
	return op.Key(account)
}

func readDrafts(tx *ledger.Tx, account syntax.DID) (*drafts, error) {
	batches, err := tx.UnsentDrafts(account)
	d := &drafts{account: account, byAddress: map[syntax.ATURI]item{}, byContent: map[string][]item{}, byParent: map[string][]item{}, found: map[item]bool{}}
	for _, b := range batches {
		for i, it := range b.Items {
			if state := b.State(i, tx.Now); it.Action == operation.Create && state != ledger.Refused && state != ledger.Rejected && state != ledger.Sent {
				d.byAddress[it.URI(account)] = item{b.ID, i}
			}
			if it.MayBeStored() || it.Erased || b.Undo {
				continue
			}
			content, parent := contentOf(it.Op, account), it.Read(account).Parent.URI.String()
			d.byContent[content] = append(d.byContent[content], item{b.ID, i})
			if parent != "" {
				d.byParent[parent] = append(d.byParent[parent], item{b.ID, i})
			}
		}
	}
	return d, err
}

// compare records what an outside write means for the drafts, and returns the alarm
// that it raises on their account, or "".
func (d *drafts) compare(tx *ledger.Tx, newID func() string, w ledger.Write) (alarm ledgerfile.Alarm, _ error) {
	uri := w.URI(d.account)
	if at, ok := d.byAddress[uri]; ok && w.Action != operation.Delete {
		return ledgerfile.AlarmRestored, d.restore(tx, newID(), at, w)
	}
	var equal []item
	if len(d.byContent) > 0 {
		equal = d.byContent[contentOf(w.Op, d.account)]
	}
	for _, it := range equal {
		alarm = ledgerfile.AlarmDraft
		err := d.askAgain(tx, it, "the same was written outside bskyguard, at "+uri.String(), batchctx.Say("The same was already written outside bskyguard: ", uri, "."))
		if err != nil {
			return "", err
		}
	}
	for _, it := range d.byParent[w.Parent] {
		if slices.Contains(equal, it) {
			continue
		}
		err := d.askAgain(tx, it, "its post was already answered outside bskyguard, in "+uri.String(), batchctx.Say("You have already answered this yourself, in ", uri, "."))
		if err != nil {
			return "", err
		}
	}
	return alarm, nil
}

// askAgain makes an item that waits need a new approval, and says why.
func (d *drafts) askAgain(tx *ledger.Tx, it item, message string, forOwner batchctx.Wording) error {
	b, err := tx.Batch(it.batch)
	if err != nil || d.found[it] || !slices.Contains(b.Waiting(tx.Now), it.index) {
		return err
	}
	items := []int{it.index}
	finding := batchctx.Ruling{Then: batchctx.ThenAsk, Violation: batchctx.Violation{Guard: findingName, Items: items, Message: message, Owner: forOwner}}
	checks := slices.DeleteFunc(slices.Clone(b.Items[it.index].Checks), func(r batchctx.Result) bool { return r.Guard == findingName })
	checks = append(checks, batchctx.Result{Guard: findingName, Measured: items, Rulings: []batchctx.Ruling{finding}})
	tx.Append(ledger.Entry{Type: ledger.TypeAsk, Batch: b.ID, Items: items, Checks: checks})
	return nil
}

// restore records that an item is in the repo, as w, although the ledger never sent it.
// A later state of this ledger did, and may have sent, rejected or undone any other draft.
func (d *drafts) restore(tx *ledger.Tx, claimID string, it item, w ledger.Write) error {
	b, err := tx.Batch(it.batch)
	if err != nil {
		return err
	}
	if !d.isRestored {
		d.isRestored = true
		if err := tx.AskAgainForAll(); err != nil {
			return err
		}
	}
	d.found[it] = true
	w.Item, w.Action, w.Key = it.index, operation.Create, b.Items[it.index].Key
	if w.Record == nil {
		w.Record = b.Items[it.index].Record
	}
	tx.Append(ledger.Entry{Type: ledger.TypeClaim, Batch: b.ID, Claim: claimID, Account: d.account, Writes: []ledger.Write{w}})
	tx.Append(ledger.Entry{
		Type: ledger.TypeOutcome, Batch: b.ID, Claim: claimID, Items: []int{it.index}, State: ledger.Sent, Uncharged: true,
		Results: []operation.Result{{URI: w.URI(d.account).String(), CID: w.CID}}, Reason: "it was found in the repo",
	})
	return nil
}
