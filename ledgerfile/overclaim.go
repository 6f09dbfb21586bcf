package ledgerfile

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/overclaim"
	"github.com/bskyguard/bskyguard/internal/plain"
)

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
	claims, admits := overclaim.Find(own)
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
	return findings, l.ledger().Append(ctx, ledger.Entry{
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
