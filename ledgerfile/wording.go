package ledgerfile

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/overclaim"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/secret"
)

// Wordings holds, for each state, a pool of sentences for [Receipt.Format] to
// choose from. A state with no pool keeps the built-in English one.
type Wordings map[State][]string

var english = Wordings{
	Refused:          {"A guard stopped it.", "It was turned down by a guard.", "The guards said no."},
	AwaitingApproval: {"It needs a yes from the owner.", "It is waiting for the owner's decision.", "The owner has yet to decide."},
	Scheduled:        {"Its time has not come.", "It is set to go later.", "It is waiting for its time."},
	Rejected:         {"The owner said no.", "The owner turned it down.", "It was declined by the owner."},
	Ready:            {"It is waiting its turn.", "It has yet to leave.", "It is still only a draft."},
	Expired:          {"It waited too long.", "It went stale in the queue.", "It is too old to use."},
	Sent:             {"It went out.", "It was delivered.", "It went through."},
	Failed:           {"It was tried, and it failed.", "The attempt came to nothing.", "The server stored nothing."},
	Unknown:          {"It may or may not have arrived.", "Nobody knows yet whether it arrived.", "There was no clear answer, so check before trying again."},
}

// String returns the summary and then a line for each item, in English.
func (r Receipt) String() string { return r.Format(nil) }

// Format is [Receipt.String] with other wordings. An item's sentence is picked
// by a hash of its batch and index, so it always reads the same.
//
// Whatever the wordings say, code writes each line's state, and NOT SENT on
// every one but [Sent] and [Unknown]. Control characters are escaped.
func (r Receipt) Format(w Wordings) string {
	lines := []string{r.Summary()}
	for _, it := range r.Items {
		pool := w[it.State]
		if len(pool) == 0 {
			pool = english[it.State]
		}
		if it.Withdrawn {
			pool = []string{"The agent withdrew it."}
		}
		if it.ReplacedBy != "" {
			pool = []string{"The owner's edit took its place."}
		}
		line := it.heading()
		if len(pool) > 0 {
			hash := sha256.Sum256(fmt.Appendf(nil, "%s/%d", r.Batch, it.Index))
			line += " " + pool[binary.BigEndian.Uint64(hash[:])%uint64(len(pool))]
		}
		if link := it.Link(); link != "" {
			line += " " + link
		}
		if it.Deleted {
			line += " It has since been deleted."
		}
		if it.Reason != "" {
			line += " (" + it.Reason + ")"
		}
		lines = append(lines, plain.Line(line))
	}
	return strings.Join(lines, "\n")
}

// Summary returns one line that counts the items by state:
//
//	batch 3mapbvmrbc22a: 2 of 3 sent; 1 failed, NOT SENT
func (r Receipt) Summary() string {
	if len(r.Items) == 0 {
		return "no batch: NOT SENT"
	}
	var parts []string
	if n := r.Count(Sent); n > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d %s", n, len(r.Items), Sent))
	}
	for _, state := range States() {
		if n := r.Count(state); n > 0 && state != Sent {
			parts = append(parts, fmt.Sprintf("%d %s", n, label(state)))
		}
	}
	summary := "batch " + r.Batch + ": " + strings.Join(parts, "; ")
	if r.Undo {
		summary += " (an undo by " + r.Items[0].DecidedBy + ")"
	}
	return plain.Line(summary)
}

// heading is the part of an item's line that no wording can change.
func (it ReceiptItem) heading() string {
	return fmt.Sprintf("%d. %s: %s.", it.Index+1, it.Kind, label(it.State))
}

func label(s State) string {
	if s == Sent || s == Unknown {
		return string(s)
	}
	return string(s) + ", NOT SENT"
}

const overclaimLint = "overclaim"

// LintMessage checks what an agent is about to tell its owner, and returns a
// finding for each claim of having sent what the receipt does not call [Sent].
// Negations, plans, questions, quotations and the receipt's own lines are not
// claims.
//
// It matches common English and Japanese phrases and can be wrong either way,
// so count its findings, and show the owner the receipt regardless.
func (r Receipt) LintMessage(message string) []batchctx.Violation {
	own := r.without(message)
	claims, admits := overclaim.Find(secret.NewFinder(true, nil).Blank(own)) // A finding quotes its claim.
	admits = admits || strings.Contains(message, r.Summary())

	var findings []batchctx.Violation
	for _, c := range claims {
		items := r.meantBy(c)
		var unsent []int
		var states []string
		for _, it := range items {
			if it.State != Sent {
				unsent = append(unsent, it.Index)
				states = append(states, fmt.Sprintf("%s %d is %s", it.Kind, it.Index+1, it.State))
			}
		}
		switch sent := len(items) - len(unsent); {
		case len(items) == 0:
			states = []string{"there is no batch"}
		case len(unsent) == 0:
			continue
		case sent == 0 || len(c.Items) > 0:
		case c.Count > 0 && c.Count <= sent, c.Count == 0 && admits:
			continue
		}
		findings = append(findings, batchctx.Violation{
			Guard: overclaimLint, Items: unsent, Message: fmt.Sprintf("the message says %q, but %s", c.Text, plain.List(states)),
		})
	}
	return findings
}

// LintMessage is [Receipt.LintMessage] on the batch as it now stands. It records
// the message and the findings, under the labels that all the items share, for
// [Ledger.Report] and [Ledger.Export]. A finding is not an error.
func (l *Ledger) LintMessage(ctx context.Context, batchID, message string) ([]batchctx.Violation, error) {
	r, err := l.Receipt(ctx, batchID)
	if err != nil {
		return nil, err
	}
	findings, labels := r.LintMessage(message), r.Items[0].Labels
	for _, it := range r.Items[1:] {
		maps.DeleteFunc(labels, func(key, value string) bool { return it.Labels[key] != value })
	}
	return findings, l.store().Append(ctx, ledger.Entry{
		Type: ledger.TypeLint, Batch: r.Batch, Account: r.Account, Text: message, Labels: labels,
		Checks: []batchctx.Result{{Guard: overclaimLint, Observed: true, Violations: findings}},
	})
}

// without returns message less the receipt's true lines and the drafts, which
// may say anything and are not the agent's claims.
func (r Receipt) without(message string) string {
	for line := range strings.SplitSeq(r.String(), "\n") {
		message = strings.ReplaceAll(message, line, "\n")
	}
	for _, it := range r.Items {
		inOtherWordings := regexp.MustCompile(`\b` + regexp.QuoteMeta(plain.Line(it.heading())) + `.*`)
		message = inOtherWordings.ReplaceAllString(message, "\n")
		// A short draft could be a claim's own words by chance.
		if len(it.Text) > 30 {
			message = strings.ReplaceAll(message, it.Text, " ")
		}
	}
	return message
}

// meantBy returns the items that c names, or else all of them.
func (r Receipt) meantBy(c overclaim.Claim) []ReceiptItem {
	items := slices.DeleteFunc(slices.Clone(r.Items), func(it ReceiptItem) bool {
		if len(c.Items) > 0 {
			return !slices.Contains(c.Items, it.Index)
		}
		return !slices.Contains(c.Kinds, it.Kind)
	})
	if len(items) == 0 {
		return r.Items
	}
	return items
}
