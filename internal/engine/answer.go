package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

// Answer seals the owner's own text for a post or a conversation, as approved, and takes
// that target from the agent. It returns the batch's ID. If it fails, it has recorded nothing.
func (e *Engine) Answer(ctx context.Context, account syntax.DID, target, by, text string) (id string, err error) {
	if strings.TrimSpace(by) == "" {
		return "", Refuse("", ruleItem, "who answers must not be blank")
	}
	item := batchctx.Message(target, text)
	if strings.Contains(target, "://") {
		item = batchctx.Reply(target, text)
	}
	// Asking makes it a draft that waits, and so one that an approval sends.
	seal, missing, err := e.compose(ctx, account, []batchctx.Item{item.Ask(by)})
	if err != nil {
		return "", err
	}
	if err := e.keepRules(ctx); err != nil {
		return "", err
	}
	seal.By = by
	err = e.judge(ctx, seal, func(tx *ledger.Tx, entry *ledger.Entry, b *ledger.Batch) error {
		if err := verdictOn("", entry.Checks, missing); err != nil {
			return err
		}
		i, draft := entry.ItemOf(0), &entry.Drafts[0]
		draft.Ask, draft.NotBefore = "", time.Time{}
		if answered := b.Target(i); answered != "" {
			tx.Append(ledger.Entry{Type: ledger.TypeLeave, Account: account, Target: answered, By: by, Reason: "the owner answers it"})
		}
		tx.Append(*entry)
		// The owner has yet to see a guard's finding, but needs no rule's warning of their own words.
		if !slices.ContainsFunc(ledger.Asks(entry.Checks, i), func(f batchctx.Ruling) bool { return f.Rule == "" }) {
			tx.Append(ledger.Entry{Type: ledger.TypeApprove, Batch: b.ID, Items: []int{i}, By: by})
		}
		id = b.ID
		return nil
	})
	return id, err
}
