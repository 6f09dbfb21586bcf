package command

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A draft is an item with everything that the owner needs to judge it.
type draft struct {
	ledgerfile.ReceiptItem
	sealed journal.Item
}

func (a *app) drafts(ctx context.Context, r ledgerfile.Receipt) ([]draft, error) {
	b, err := (*journal.Journal)(a.ledger).Batch(ctx, r.Batch)
	if err != nil {
		return nil, err
	}
	drafts := make([]draft, len(r.Items))
	for i, item := range r.Items {
		drafts[i] = draft{item, b.Items[i]}
	}
	return drafts, nil
}

func (a *app) printBatchHeading(r ledgerfile.Receipt) {
	a.print("batch %s, by %s, sealed %s", r.Batch, r.Account, r.Sealed.Format(time.RFC3339))
}

// printDraft prints all that an approval would bind, under what d answers if
// that was fetched.
func (a *app) printDraft(d draft, answered *background) {
	heading := fmt.Sprintf("%d. %s", d.Index+1, d.Kind)
	if d.Text != "" {
		heading += ", " + plain.Count(d.Length, "grapheme")
	}
	a.print("%s", heading)
	switch {
	case d.sealed.Follows != nil:
		a.print("   follows item %d", *d.sealed.Follows+1)
	case d.Kind == batchctx.KindReply:
		a.print("   answers %s", d.Target)
	case d.Kind == batchctx.KindMessage:
		a.print("   in conversation %s", d.Target)
	case d.Target != "" && (d.sealed.Action != operation.Put || d.Kind == batchctx.KindRepost || d.Kind == batchctx.KindLike || d.Kind == batchctx.KindFollow):
		a.print("   of %s", d.Target)
	}
	if answered != nil {
		if answered.note != "" {
			a.print("   (%s)", answered.note)
		}
		if answered.text != "" {
			a.printLines("   > ", answered.text)
		}
	}
	if d.sealed.Action == operation.Put {
		a.print("   creates or replaces %s/%s", d.sealed.Collection, d.sealed.RKey)
	}
	if d.Text != "" {
		a.printLines("   | ", d.Text)
	}
	if record := new(bytes.Buffer); json.Indent(record, d.Record, "", "  ") == nil {
		a.print("   the whole record:")
		a.printLines("     ", record.String())
	}
	a.printNotes(d)
	a.print("")
}

func (a *app) printNotes(d draft) {
	if d.AllowBot != "" {
		a.print("   allowed to reach a known bot: %s", d.AllowBot)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Labels)) {
		a.print("   label %s=%s", name, d.Labels[name])
	}
	for _, r := range d.sealed.Checks {
		for _, v := range r.Violations {
			if r.Observed && journal.Names(v, d.Index) {
				a.print("   lint %s: %s", r.Guard, v.Message)
			}
		}
	}
}
