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
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A Receipt says what became of each item of a batch. Print it for a person,
// and marshal it with encoding/json for a model.
//
// It is a copy of the ledger at one moment. The zero Receipt has no items.
type Receipt struct {
	Batch   string        `json:"batch"`
	Account syntax.DID    `json:"account,omitempty"`
	Sealed  time.Time     `json:"sealed"`
	Items   []ReceiptItem `json:"items"`
	Undo    bool          `json:"undo,omitempty"` // the owner's undo made the batch

	_ struct{}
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

	// DecidedBy approved or rejected the item, at DecidedAt.
	DecidedBy string    `json:"decidedBy,omitempty"`
	DecidedAt time.Time `json:"decidedAt,omitzero"`
	// ReplacedBy is the batch that holds the owner's edit of this item, and
	// Replaces the batch that holds the item of which this is an edit.
	ReplacedBy string `json:"replacedBy,omitempty"`
	Replaces   string `json:"replaces,omitempty"`

	// These are set only once the item is Sent.
	URI       syntax.ATURI `json:"uri,omitempty"`
	CID       string       `json:"cid,omitempty"`
	MessageID string       `json:"messageId,omitempty"`

	_ struct{}
}

// Receipt returns the receipt of a batch as it now stands.
func (l *Ledger) Receipt(ctx context.Context, batchID string) (Receipt, error) {
	b, err := l.journal().Batch(ctx, batchID)
	if err != nil {
		return Receipt{}, err
	}
	return newReceipt(b, l.journal().Now()), nil
}

func (l *Ledger) receipts(ctx context.Context, state journal.State) (all []Receipt, err error) {
	err = l.journal().EachOpen(ctx, state, func(b *journal.Batch, now time.Time) error {
		all = append(all, newReceipt(b, now))
		return nil
	})
	return all, err
}

func newReceipt(b *journal.Batch, now time.Time) Receipt {
	r := Receipt{Batch: b.ID, Account: b.Account, Sealed: b.Sealed, Undo: b.Undo, Items: make([]ReceiptItem, len(b.Items))}
	for i, it := range b.Items {
		w := it.Read(b.Account)
		item := ReceiptItem{
			Index: i, State: State(b.State(i, now)), Reason: b.Reason(i, now),
			Kind: w.Kind, Text: w.Text, Length: richtext.Length(w.Text),
			Target: cmp.Or(w.Parent.URI.String(), w.Subject.URI.String(), w.Convo),
			Labels: maps.Clone(it.Labels), AllowBot: it.AllowBot,
			DecidedBy: it.Decision.By, DecidedAt: it.Decision.At, ReplacedBy: it.Decision.ReplacedBy, Replaces: b.Replaces,
		}
		if it.Action == operation.Put || it.Action == operation.Delete {
			item.Target = cmp.Or(item.Target, w.URI.String())
		}
		if it.Whole {
			item.Record = slices.Clone(w.Record)
		}
		if item.State == Sent {
			item.URI, item.CID, item.MessageID = syntax.ATURI(it.Result.URI), it.Result.CID, it.Result.ID
		}
		r.Items[i] = item
	}
	return r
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
	if it.State != Sent || it.Kind == batchctx.KindDelete {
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
	j := itemJSON{itemFields: itemFields(it), Link: it.Link()}
	if it.State != Unknown {
		j.Executed = new(it.State == Sent)
	}
	return j
}
