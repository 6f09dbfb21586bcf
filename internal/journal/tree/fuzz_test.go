package tree_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

// A checksum has 32 bits, so wrong bytes can have the right one. They must then
// be a page or an error.
func FuzzAPageIsWholeOrDamaged(f *testing.F) {
	f.Add([]byte("\x01\x01a\x02bc\x01b\x00"))
	f.Add([]byte("\x00\x01a\x06" + tree.Ref{At: 1, Len: 2, Sum: 3}.Pack()))
	f.Fuzz(func(t *testing.T, data []byte) {
		ref := tree.Ref{At: 1, Len: int64(len(data)), Sum: tree.Sum(data)}
		require.Equal(t, ref, tree.Unpack(ref.Pack()))
		page, err := tree.Decode(ref, data)
		if err != nil {
			require.ErrorIs(t, err, tree.ErrDamaged)
			return
		}
		encoded := page.Encode()
		again, err := tree.Decode(tree.Ref{Sum: tree.Sum(encoded)}, encoded)
		require.NoError(t, err)
		require.Equal(t, page, again)

		// Every other page is missing, so a search ends in this one.
		if _, err := tree.From(&pages{stored: map[int64][]byte{1: data}}, ref, ""); err != nil {
			require.ErrorIs(t, err, tree.ErrDamaged)
		}
	})
}
