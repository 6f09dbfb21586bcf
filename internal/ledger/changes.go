package ledger

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Change is an item that puts or deletes a record.
type Change struct {
	*Item
	Batch *Batch
	Index int
}

// WaitingChanges returns the agent's puts and deletes of uri that wait, the last to be
// asked for first. The deletes of the owner's undo are not among them.
func (tx *Tx) WaitingChanges(uri syntax.ATURI) (changes []Change, _ error) {
	if uri == "" {
		return nil, nil
	}
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE changes = $1 AND changes > ''`, uri)
	for _, b := range batches {
		for _, i := range b.Waiting(tx.Now) {
			if !b.Undo && b.Items[i].ChangedURI(b.Account) == uri {
				changes = append(changes, Change{&b.Items[i], b, i})
			}
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return a.Added.Compare(b.Added) })
	slices.Reverse(changes)
	return changes, err
}

// ShownPut returns the put that waits at uri and that its agent is shown in place of the
// stored record, or nil. The agent may build its next put on that, so it is none that has
// failed or that the record has changed since. Nor is it of a post, which the agent would
// then name by a CID that may never be stored.
func (tx *Tx) ShownPut(uri syntax.ATURI) (*Change, error) {
	changes, err := tx.WaitingChanges(uri)
	n := slices.IndexFunc(changes, func(c Change) bool { return c.SendAt.IsZero() })
	if n < 0 {
		return nil, err
	}
	c := &changes[n]
	if c.Action != operation.Put || c.Collection == operation.Posts || c.HasFailed() || c.WasRestored() {
		return nil, nil
	}
	isStale, err := tx.exists(`SELECT 1 FROM guard_records r JOIN guard_entries e ON e.seq = r.seq LEFT JOIN guard_outside o ON o.seq = r.seq
		WHERE r.uri = $1 AND COALESCE(o.written, e.at) > $2`, uri, c.Added)
	if isStale || err != nil {
		return nil, err
	}
	return c, nil
}
