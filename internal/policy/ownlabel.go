package policy

import (
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
)

// resting reports whether r is the lint on the account's own label, and has nothing
// to say of b. It speaks in one batch, and goes on doing so there, since an item's
// receipt shows only its latest check.
func (r rule) resting(tx *journal.Tx, b *journal.Batch) bool {
	if r.mode != Observe || !r.until.IsZero() || !r.isBuiltin() || r.builtin.Needs != batchctx.NeedOwnLabel {
		return false
	}
	if first := tx.LabelCheckedIn(b.Account); first != "" {
		return first != b.ID
	}
	// A program's first plain post is one request, and its tests may count on that.
	return !tx.HasWritten(b.Account) && !slices.ContainsFunc(b.Views(b.All()), func(w batchctx.Write) bool { return w.Addressed })
}
