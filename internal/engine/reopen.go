package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// reopen gives the items whose refusal has cleared with time another run of the
// guards, and lifts the refusal if they pass. It returns b as it then stands.
func (e *Engine) reopen(ctx context.Context, b *journal.Batch, sealedPolicy bool) (*journal.Batch, error) {
	cleared := b.Cleared(e.Ledger.Now())
	if len(cleared) == 0 {
		return b, nil
	}
	p, lacksCode, err := e.policyFor(b, sealedPolicy)
	if err = cmp.Or(err, lacksCode); err != nil {
		return b, err
	}
	items := slices.Concat(cleared, b.In(e.Ledger.Now(), append(live, journal.AwaitingApproval)...))
	slices.Sort(items)
	writes := b.Views(items)
	found, err := e.gatherFor(ctx, e.Finder(), p, b, writes, cleared)
	if err != nil {
		return b, err
	}
	err = e.locked(ctx, func(tx *journal.Tx) error {
		current, err := tx.Batch(b.ID)
		if err != nil {
			return Unavailable(err)
		}
		if b = current.Clone(); !slices.Equal(b.Cleared(tx.Now), cleared) {
			return nil // Another process got there first.
		}
		entry := journal.Entry{Type: journal.TypeReopen, At: tx.Now, Batch: b.ID, Items: cleared, Checked: cleared, Checks: p.Run(tx, b, writes, cleared, found)}
		verdict := verdictOn(b.ID, entry.Checks, nil)
		if errors.Is(verdict, ErrRefused) {
			entry.Type = journal.TypeRefusal
		} else if verdict != nil {
			return verdict
		}
		tx.Append(entry)
		b.Apply(&entry)
		return verdict
	})
	return b, err
}
