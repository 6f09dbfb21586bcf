package policy

import (
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

// isSilent reports whether r is the lint on the account's own label, and has nothing
// to say of b. That lint judges only one batch of an account. It judges that batch
// every time, since an item's receipt shows only its latest check.
func (r rule) isSilent(tx *ledger.Tx, b *ledger.Batch) (bool, error) {
	if r.mode != Observe || !r.until.IsZero() || !r.isBuiltin() || r.builtin.Needs != batchctx.NeedOwnLabel {
		return false, nil
	}
	if first, err := tx.BatchThatCheckedLabel(b.Account); err != nil || first != "" {
		return first != b.ID, err
	}
	// A program's first plain post is one request, and its tests may count on that.
	hasClaims, err := tx.HasClaims(b.Account)
	return !hasClaims && !slices.ContainsFunc(b.Views(b.All()), func(w batchctx.Write) bool { return w.Addressed }), err
}
