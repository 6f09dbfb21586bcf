package notify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// heldShare is the part of a draft's delay for which its news may be held back: a quarter.
const heldShare = 4

// delayed returns the batches that a house rule delays, each with only the items that
// go out unless the owner objects.
func (c Config) delayed(ctx context.Context) ([]ledgerfile.Receipt, error) {
	scheduled, err := c.Ledger.Scheduled(ctx)
	if err != nil {
		return nil, err
	}
	delays := func(r batchctx.Ruling) bool { return r.Then == batchctx.ThenDelay }
	return c.narrow(scheduled, func(it ledgerfile.ReceiptItem) bool {
		return it.State == ledgerfile.Scheduled && !it.Draft.Approved && slices.ContainsFunc(it.Draft.Findings, delays)
	}), nil
}

// delayedSentence gives the time by which to object to the first of fresh to go.
func (c Config) delayedSentence(fresh []ledgerfile.Receipt, now time.Time) string {
	first := slices.MinFunc(fresh, func(a, b ledgerfile.Receipt) int { return a.Items[0].SendAt.Compare(b.Items[0].SendAt) }).Items[0]
	zone := time.UTC
	if c.Policy != nil && c.Policy.Current().Timezone != nil {
		zone = c.Policy.Current().Timezone
	}
	left := first.SendAt.Sub(now).Truncate(time.Second)
	if left > time.Minute {
		left = left.Round(time.Minute)
	}
	deadline := fmt.Sprintf("%s (in %s)", first.SendAt.In(zone).Format("Mon 15:04 MST"), plain.Duration(left))
	if n := count(fresh); n > 1 {
		return fmt.Sprintf("%d drafts go out unless you object, the first by %s.", n, deadline)
	}
	return fmt.Sprintf("A draft %s goes out unless you object by %s.", first.Kind, deadline)
}

// holdBack waits for d after a message, or until the news of a delayed draft can wait
// no longer. It reports whether ctx lasted.
func (c Config) holdBack(ctx context.Context, d time.Duration, before told) bool {
	for end := time.Now().Add(d); time.Now().Before(end); {
		if !sleep(ctx, min(firstRetry, time.Until(end))) {
			return false
		}
		delayed, _ := c.delayed(ctx) // The sender logs a ledger that cannot be read.
		_, fresh := untold(delayed, before.Delayed)
		isPressing := func(r ledgerfile.Receipt) bool {
			return c.Ledger.Now().Sub(r.Sealed) >= r.Items[0].SendAt.Sub(r.Sealed)/heldShare
		}
		if slices.ContainsFunc(fresh, isPressing) {
			break
		}
	}
	return true
}
