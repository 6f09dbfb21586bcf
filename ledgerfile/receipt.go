package ledgerfile

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// State is where an item stands. Its value is the one label that errors,
// receipts, reports and the command line use for it.
type State = ledger.State

// The states. There is no "sending": until its answer is recorded, a request
// that has left is Unknown.
const (
	// Refused by a guard. Redraft and seal a new batch or, if the refusal says
	// when it clears, resume the batch then.
	Refused = ledger.Refused
	// AwaitingApproval by the owner; see [Ledger.Approve].
	AwaitingApproval = ledger.AwaitingApproval
	// Scheduled for a time that has not come. See [Ledger.ApproveAt].
	Scheduled = ledger.Scheduled
	// Rejected by the owner, or else [ReceiptItem.Withdrawn].
	Rejected = ledger.Rejected
	// Ready to be sent.
	Ready = ledger.Ready
	// Expired before it was sent. Seal it again, or approve it again.
	Expired = ledger.Expired
	// Sent is final.
	Sent = ledger.Sent
	// Failed means that the server certainly stored nothing. The item may be
	// sent again.
	Failed = ledger.Failed
	// Unknown means that it may have been sent. guardedxrpc.Settle looks,
	// and [Ledger.Resolve] takes a person's word.
	Unknown = ledger.Unknown
)

// States returns every State.
func States() []State {
	return []State{Refused, AwaitingApproval, Scheduled, Rejected, Ready, Expired, Sent, Failed, Unknown}
}

// A Receipt says what became of each item of a batch. Print it for a person,
// and marshal it with encoding/json for a model.
//
// It is a copy of the ledger at one moment. The zero Receipt has no items.
// Batch IDs sort in the order of sealing.
type Receipt struct {
	Batch   string        `json:"batch"`
	Account syntax.DID    `json:"account,omitempty"`
	Sealed  time.Time     `json:"sealed"`
	Items   []ReceiptItem `json:"items"`
	Undo    bool          `json:"undo,omitempty"` // the owner's undo made the batch

	// Policy is the policy that the batch was sealed under, as the ledger records it.
	Policy json.RawMessage `json:"-"`
	// HeldUntil is when the batch will fit the write limits, if they hold it back.
	HeldUntil time.Time `json:"-"`
}

// A ReceiptItem is one item of a [Receipt]. Its JSON form adds "link", and
// "executed": true if it is [Sent], null if [Unknown], and otherwise false.
type ReceiptItem struct {
	Index  int    `json:"index"` // from 0
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"` // for the state, if there is more to say

	Kind   batchctx.Kind `json:"kind"`
	Text   string        `json:"text,omitempty"`
	Length int           `json:"length,omitempty"` // of Text, in graphemes
	// Target is what the item answers or acts on: a parent, a subject, a
	// conversation's ID, or the record that it puts or deletes.
	Target string `json:"target,omitempty"`
	// Record is the whole record, where the agent supplied one.
	Record   json.RawMessage   `json:"record,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	AllowBot string            `json:"allowBot,omitempty"`

	// SendAt is when an item that has yet to leave is due, if it was given a time.
	SendAt time.Time `json:"sendAt,omitzero"`
	Rule   string    `json:"rule,omitempty"` // the house rule that held it
	Ask    string    `json:"ask,omitempty"`  // the agent's reason for asking the owner
	// FutureURI is the address that a record which waits will have. Nothing is there yet.
	FutureURI syntax.ATURI `json:"futureUri,omitempty"`

	// DecidedBy approved or rejected the item, at DecidedAt.
	DecidedBy string    `json:"decidedBy,omitempty"`
	DecidedAt time.Time `json:"decidedAt,omitzero"`
	// Withdrawn is set if it is [Rejected] because the agent itself took it back.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// ReplacedBy is the batch that holds the owner's edit of this item, and
	// Replaces the batch that holds the item of which this is an edit.
	ReplacedBy string `json:"replacedBy,omitempty"`
	Replaces   string `json:"replaces,omitempty"`

	// These are set only once the item is Sent.
	URI       syntax.ATURI `json:"uri,omitempty"`
	CID       string       `json:"cid,omitempty"`
	MessageID string       `json:"messageId,omitempty"`
	// Deleted is set by [Ledger.MarkDeleted] if the record is no longer there.
	Deleted bool `json:"deleted,omitempty"`

	// Draft and Attempt are for a program that shows the item to its owner.
	Draft   Draft   `json:"-"`
	Attempt Attempt `json:"-"`
}

// A Draft is an item as it was sealed, and what the guards and the owner made of it.
type Draft struct {
	batchctx.Write

	Follows    int      // the item that it names and so waits for, counted from 1, or 0
	Gate       bool     // it only limits the replies or quotes of that item, and is decided with it
	Pin        bool     // it changes only the profile's pinned post
	Overwrites bool     // it puts a record in place of whatever is at its URI
	Blobs      []string // the CIDs of the files to upload first; see [Ledger.Blob]

	Refusals []batchctx.Violation // that made it [Refused], which may name another item
	Findings []batchctx.Ruling    // of the rules and guards that held it for the owner, or delayed it
	Lints    []batchctx.Violation // about it, from the guards that only observe

	NeedsApproval bool
	Approved      bool      // the owner's latest decision is an approval
	Expires       time.Time // unless it awaits approval, it cannot be sent after this
	// GoesUnasked is set if whoever sends what was approved sends it too: it was
	// approved, or scheduled. Otherwise only its agent does.
	GoesUnasked bool
	// Restored is set if it was unsent when the ledger was copied, and so needs a new approval.
	Restored bool
	// Outgoing is set while it could go out with no further word from the owner:
	// it is ready, or may be tried again. See [Ledger.Stop].
	Outgoing bool
}

// An Attempt is the latest try at sending an item. It is zero if there was none.
type Attempt struct {
	ID     string // the same for items that left in one request
	Failed bool   // the item is [Failed], or was until it expired

	Answered time.Time // when its latest outcome was recorded

	// These are set only while the item is [Unknown].
	At       time.Time // when its request first left
	InFlight bool      // its sender is waiting for the answer, or died
}

// Receipt returns the receipt of a batch as it now stands.
func (l *Ledger) Receipt(ctx context.Context, batchID string) (Receipt, error) {
	b, err := l.store().Batch(ctx, batchID)
	if err != nil {
		return Receipt{}, err
	}
	return l.receipt(ctx, b)
}

// Draft returns the receipt and the item of the draft that has, or had, a record's
// address as its FutureURI. After an edit that is the owner's version. A put that waits
// counts too, unless it is of a post, has a time of its own, has failed, or its record has
// changed since. ok is false if there is none.
func (l *Ledger) Draft(ctx context.Context, uri syntax.ATURI) (r Receipt, item int, ok bool, err error) {
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
		put, err := tx.ShownPut(uri)
		if err != nil {
			return err
		}
		if put != nil {
			r, item, ok = newReceipt(put.Batch, tx.Now), put.Index, true
			return nil
		}
		batches, err := tx.BatchesWithAddress(uri)
		if ok = len(batches) > 0; ok {
			r, item = newReceipt(batches[0], tx.Now), batches[0].ItemAt(uri)
		}
		return err
	})
	return r, item, ok, err
}

// receipts returns those of the batches that a question gives.
func (l *Ledger) receipts(ctx context.Context, question func(*ledger.Tx) ([]*ledger.Batch, error)) (all []Receipt, _ error) {
	batches, err := ledger.Query(ctx, l.store(), question)
	for _, b := range batches {
		r, err := l.receipt(ctx, b)
		if err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, err
}

func (l *Ledger) receiptsIn(ctx context.Context, state State) ([]Receipt, error) {
	return l.receipts(ctx, func(tx *ledger.Tx) ([]*ledger.Batch, error) { return tx.OpenBatches(state) })
}

// receipt returns b's receipt. Only an unknown item makes it read the ledger, for its claim.
func (l *Ledger) receipt(ctx context.Context, b *ledger.Batch) (Receipt, error) {
	r := newReceipt(b, l.Now())
	if r.Count(Unknown) == 0 {
		return r, nil
	}
	return r, l.store().View(ctx, func(tx *ledger.Tx) error {
		for _, i := range b.In(tx.Now, Unknown) {
			c, err := tx.ClaimByID(b.Items[i].Claim)
			if err != nil {
				return err
			}
			if c != nil {
				r.Items[i].Attempt.At, r.Items[i].Attempt.InFlight = c.At, c.InFlight()
			}
		}
		return nil
	})
}

func newReceipt(b *ledger.Batch, now time.Time) Receipt {
	r := Receipt{
		Batch: b.ID, Account: b.Account, Sealed: b.Sealed, Undo: b.Undo, Items: make([]ReceiptItem, len(b.Items)),
		Policy: json.RawMessage(slices.Clone(b.Policy)), HeldUntil: b.Held,
	}
	for i, it := range b.Items {
		w := newDraft(b, i, now)
		item := ReceiptItem{
			Index: i, State: b.State(i, now), Reason: b.Reason(i, now),
			Kind: w.Kind, Text: w.Text, Length: richtext.Length(w.Text),
			Target: cmp.Or(w.Parent.URI.String(), w.Subject.URI.String(), w.Convo),
			Labels: maps.Clone(it.Labels), AllowBot: it.AllowBot,
			DecidedBy: it.Decision.By, DecidedAt: it.Decision.At, ReplacedBy: it.Decision.ReplacedBy, Replaces: b.Replaces,
			Draft: w, Attempt: Attempt{ID: it.Claim, Failed: it.HasFailed(), Answered: it.Settled},
			Withdrawn: b.IsWithdrawn(i, now),
		}
		if it.Action == operation.Put || it.Action == operation.Delete {
			item.Target = cmp.Or(item.Target, w.URI.String())
		}
		if it.Whole {
			item.Record = w.Record
		}
		item.Rule, item.Ask, item.FutureURI = it.Rule, it.Ask, b.FutureURI(i, now)
		if item.State == Scheduled || item.State == AwaitingApproval {
			item.SendAt = b.Due(i)
		}
		if item.State == Sent {
			item.URI, item.CID, item.MessageID = syntax.ATURI(it.Result.URI), it.Result.CID, it.Result.ID
		}
		r.Items[i] = item
	}
	return r
}

func newDraft(b *ledger.Batch, i int, now time.Time) Draft {
	it := &b.Items[i]
	d := Draft{
		Write: it.Read(b.Account), Overwrites: it.Action == operation.Put, Blobs: slices.Clone(it.Blobs),
		NeedsApproval: b.NeedsApproval(i), Approved: it.Decision.Type == ledger.TypeApprove, Expires: b.Expires(i),
		GoesUnasked: b.GoesUnasked(i), Restored: it.WasRestored(),
		Outgoing: isOutgoing(b, i, now), Gate: b.IsGate(i), Pin: it.Pin, Findings: slices.Clone(it.Findings),
	}
	d.Index, d.Record = i, slices.Clone(d.Record)
	if it.Follows != nil {
		d.Follows = *it.Follows + 1
	}
	if b.State(i, now) == Refused {
		d.Refusals = b.Refusal(i)
	}
	for _, r := range it.Checks {
		for _, ruling := range r.Rulings {
			if ruling.Then == batchctx.ThenDelay && ledger.Names(ruling.Violation, i) {
				d.Findings = append(d.Findings, ruling)
			}
		}
		for _, v := range r.Violations {
			if r.Observed && ledger.Names(v, i) {
				v.Guard = r.Guard
				d.Lints = append(d.Lints, v)
			}
		}
	}
	return d
}

// MarkDeleted sets Deleted in each item of r whose record is known to be gone, whether
// it was deleted through the ledger or outside it. Such an item has no link.
func (l *Ledger) MarkDeleted(ctx context.Context, r Receipt) error {
	return l.store().View(ctx, func(tx *ledger.Tx) (err error) {
		for i := range r.Items {
			if r.Items[i].Deleted, err = isDeleted(tx, r.Items[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func isDeleted(tx *ledger.Tx, it ReceiptItem) (bool, error) {
	if it.URI == "" || it.Kind == batchctx.KindDelete {
		return false, nil
	}
	c, err := tx.ClaimByID(it.Attempt.ID)
	if err != nil {
		return false, err
	}
	if c == nil { // Another batch made the record.
		return tx.IsGone(it.URI)
	}
	return tx.IsDeleted(c, it.URI)
}

// Count returns how many items are in state.
func (r Receipt) Count(state State) (n int) {
	for _, it := range r.Items {
		if it.State == state {
			n++
		}
	}
	return n
}

// Link returns where on bsky.app a [Sent] item can be seen, or "" if it has no
// page there. A like, repost or follow links to its subject.
func (it ReceiptItem) Link() string {
	if it.State != Sent || it.Deleted || it.Kind == batchctx.KindDelete {
		return ""
	}
	if it.Kind == batchctx.KindMessage {
		return "https://bsky.app/messages/" + url.PathEscape(it.Target)
	}
	uri := it.URI
	if it.Kind == batchctx.KindRepost || it.Kind == batchctx.KindLike || it.Kind == batchctx.KindFollow {
		uri = syntax.ATURI(it.Target)
	}
	profile := "https://bsky.app/profile/" + uri.Authority().String()
	switch {
	case uri.Collection() == operation.Posts:
		return profile + "/post/" + uri.RecordKey().String()
	case it.Kind == batchctx.KindFollow:
		return profile
	}
	return ""
}

// MarshalJSON implements [json.Marshaler].
func (it ReceiptItem) MarshalJSON() ([]byte, error) { return json.Marshal(it.json()) }

type itemJSON struct {
	Executed *bool `json:"executed"`
	itemFields
	Link string `json:"link,omitempty"`
}

// itemFields is a ReceiptItem without its MarshalJSON.
type itemFields ReceiptItem

func (it ReceiptItem) json() itemJSON {
	out := itemJSON{itemFields: itemFields(it), Link: it.Link()}
	if it.State != Unknown {
		out.Executed = new(it.State == Sent)
	}
	return out
}
