package ledgerfile

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Export writes the history from since on as JSON Lines, for grading offline.
// The zero time means all. It streams the items, oldest first, and then the rest.
//
// A line's "type" is "item", "skip", or "lint" for a message given to
// [Ledger.LintMessage]. An item has the fields of a [ReceiptItem], with what
// each guard made of it under "coverage" and the violations under "findings".
func (l *Ledger) Export(ctx context.Context, w io.Writer, since time.Time) error {
	return l.ExportAccount(ctx, w, since, "")
}

// ExportAccount is [Ledger.Export] without what other accounts wrote or skipped.
func (l *Ledger) ExportAccount(ctx context.Context, w io.Writer, since time.Time, account syntax.DID) error {
	out := bufio.NewWriter(w)
	err := l.store().BatchesSince(ctx, since, func(b *ledger.Batch) error {
		if isAnothers(b.Account, account) {
			return nil
		}
		for _, it := range newReceipt(b, l.Now()).Items {
			if err := exportItem(b, it).write(out); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = l.store().SkipsAndLints(ctx, since, func(e *ledger.Entry) error {
		if isAnothers(e.Account, account) {
			return nil
		}
		return exportEntry(e).write(out)
	})
	return cmp.Or(err, out.Flush())
}

// ExportEntries writes the entries recorded at or after since as JSON Lines, in the order
// that they were recorded. The zero time means all. Unless account is "", it leaves out
// those of other accounts and of their batches.
func (l *Ledger) ExportEntries(ctx context.Context, w io.Writer, since time.Time, account syntax.DID) error {
	out, owners := bufio.NewWriter(w), map[string]syntax.DID{}
	err := l.store().EntriesSince(ctx, since, func(e *ledger.Entry) error {
		if account != "" && e.Type == ledger.TypeSeal {
			owners[e.Batch] = e.Account
		}
		if account != "" && e.Batch != "" && owners[e.Batch] == "" { // It was sealed before since.
			b, err := l.store().Batch(ctx, e.Batch)
			if err == nil {
				owners[e.Batch] = b.Account
			} else if !errors.Is(err, ErrNoBatch) {
				return err
			}
		}
		if isAnothers(owners[e.Batch], account) || isAnothers(e.Account, account) {
			return nil
		}
		row, err := e.Encode()
		if err != nil {
			return err
		}
		return writeLine(out, row)
	})
	return cmp.Or(err, out.Flush())
}

type exportLine struct {
	Type    string     `json:"type"`
	At      time.Time  `json:"at"`
	Batch   string     `json:"batch,omitempty"`
	Account syntax.DID `json:"account,omitempty"`
	*itemJSON

	// These hide the item's fields of the same names, which skips share.
	Text   string            `json:"text,omitempty"`
	Target string            `json:"target,omitempty"`
	Reason string            `json:"reason,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`

	Bot      syntax.DID        `json:"bot,omitempty"`
	Coverage map[string]reach  `json:"coverage,omitempty"`
	Removed  map[string]string `json:"removed,omitempty"`
	Findings []finding         `json:"findings,omitempty"`
}

type finding struct {
	Guard   string `json:"guard"`
	Lint    bool   `json:"lint"`
	Message string `json:"message"`
	Then    string `json:"then,omitempty"` // of a ruling
}

func exportItem(b *ledger.Batch, it ReceiptItem) exportLine {
	line := exportLine{
		Type: "item", At: b.Sealed, Batch: b.ID, Account: b.Account, itemJSON: new(it.json()),
		Text: it.Text, Target: it.Target, Reason: it.Reason, Labels: it.Labels,
		Coverage: map[string]reach{}, Removed: b.Removed,
	}
	for _, r := range b.Items[it.Index].Checks {
		line.Coverage[r.Guard] = reachOf(r, it.Index)
		for _, v := range r.Rulings {
			if ledger.Names(v.Violation, it.Index) {
				line.Findings = append(line.Findings, finding{Guard: r.Guard, Message: v.Message, Then: v.Then})
			}
		}
		for _, v := range r.Violations {
			if ledger.Names(v, it.Index) {
				line.Findings = append(line.Findings, finding{Guard: r.Guard, Lint: r.Observed, Message: v.Message})
			}
		}
	}
	return line
}

func exportEntry(e *ledger.Entry) exportLine {
	line := exportLine{
		Type: string(e.Type), At: e.At, Batch: e.Batch, Account: e.Account,
		Text: e.Text, Target: e.Target, Reason: e.Reason, Labels: e.Labels, Bot: e.DID,
	}
	for _, r := range e.Checks {
		for _, v := range r.Violations {
			line.Findings = append(line.Findings, finding{Guard: r.Guard, Lint: r.Observed, Message: v.Message})
		}
	}
	return line
}

func (line exportLine) write(w io.Writer) error {
	row, err := json.Marshal(line)
	if err != nil {
		return err
	}
	return writeLine(w, row)
}

func writeLine(w io.Writer, row []byte) error {
	// JSON leaves some control characters raw. Apart from DEL's, the escapes
	// that keep them from a terminal are JSON's own.
	_, err := io.WriteString(w, plain.Line(strings.ReplaceAll(string(row), "\x7f", `\u007f`))+"\n")
	return err
}
