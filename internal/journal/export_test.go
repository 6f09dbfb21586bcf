package journal

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

// AddType makes this release know one more type until the test ends.
func AddType(t *testing.T, name Type, version int) {
	versions[name] = version
	t.Cleanup(func() { delete(versions, name) })
}

// SaveEvery makes j store a checkpoint after so many rows.
func (j *Journal) SaveEvery(rows int64) { j.saver.every = rows }

// WithoutStoredIndex returns a journal that neither reads nor writes one.
func WithoutStoredIndex(store Store) *Journal {
	j := New(store)
	j.saver.store = nil
	return j
}

// Tables returns all that the index holds, having checked that it reads the
// same in both directions.
func (tx *Tx) Tables(t *testing.T) []tree.Item {
	items := slices.Collect(tx.index.ascend("", "\xff"))
	backward := slices.Collect(tx.index.descend("", "\xff"))
	slices.Reverse(backward)
	require.Equal(t, items, backward)
	return items
}

// Unsaved returns how many rows follow the checkpoint.
func (tx *Tx) Unsaved() int64 { return tx.index.unsaved() }

// Spill moves the overlay into a checkpoint, as a long read does.
func (j *Journal) Spill() { j.index.spill() }
