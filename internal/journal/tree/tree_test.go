package tree_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

// pages forgets a dropped page at once, so a tree that still needed it fails.
type pages struct {
	stored map[int64][]byte
	last   int64
}

func (p *pages) Read(ref tree.Ref) (*tree.Page, error) { return tree.Decode(ref, p.stored[ref.At]) }
func (p *pages) Drop(ref tree.Ref)                     { delete(p.stored, ref.At) }
func (p *pages) Write(page *tree.Page) (tree.Ref, error) {
	p.last++
	p.stored[p.last] = page.Encode()
	return tree.Ref{At: p.last, Len: int64(len(p.stored[p.last])), Sum: tree.Sum(p.stored[p.last])}, nil
}

func forward(p *pages, root tree.Ref) (all []tree.Item, _ error) {
	for from := ""; ; from = all[len(all)-1].Key + "\x00" {
		items, err := tree.From(p, root, from)
		if len(items) == 0 {
			return all, err
		}
		all = append(all, items...)
	}
}

func TestTreeAgreesWithAMap(t *testing.T) {
	random, p, model := rand.New(rand.NewPCG(1, 2)), &pages{stored: map[int64][]byte{}}, map[string]string{}
	var root tree.Ref
	for round := range 20 {
		changed := map[string]tree.Change{}
		for range random.IntN(400) {
			c := tree.Change{Delete: random.IntN(20) < round}
			c.Key, c.Value = fmt.Sprintf("%0*d", 1+random.IntN(2)*200, random.IntN(1500)), strings.Repeat("v", 1<<random.IntN(12)-1)
			changed[c.Key] = c
		}
		if round == 19 {
			clear(changed)
			for k := range model {
				changed[k] = tree.Change{Item: tree.Item{Key: k}, Delete: true}
			}
		}
		var changes []tree.Change
		for _, k := range slices.Sorted(maps.Keys(changed)) {
			if changes, model[k] = append(changes, changed[k]), changed[k].Value; changed[k].Delete {
				delete(model, k)
			}
		}
		var err error
		root, err = tree.Merge(p, root, changes, round%7 == 0)
		require.NoError(t, err)

		var want, backward []tree.Item
		for _, k := range slices.Sorted(maps.Keys(model)) {
			want = append(want, tree.Item{Key: k, Value: model[k]})
		}
		got, err := forward(p, root)
		require.NoError(t, err)
		require.True(t, slices.Equal(want, got), "round %d", round)
		for before := "\xff"; ; before = backward[0].Key {
			items, err := tree.Before(p, root, before)
			if require.NoError(t, err); len(items) == 0 {
				break
			}
			backward = slices.Insert(backward, 0, items...)
		}
		require.True(t, slices.Equal(want, backward), "round %d", round)
	}
	require.Empty(t, p.stored, "an empty tree has dropped every page")
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	p := &pages{stored: map[int64][]byte{}}
	var changes []tree.Change
	for n := range 60 {
		changes = append(changes, tree.Change{Item: tree.Item{Key: fmt.Sprintf("%040d", n)}})
	}
	root, err := tree.Merge(p, tree.Ref{}, changes, false)
	require.NoError(t, err)
	require.Len(t, p.stored, 3)
	for _, page := range p.stored {
		for i := range page {
			page[i] ^= 4
			_, err := forward(p, root)
			require.ErrorIs(t, err, tree.ErrDamaged)
			page[i] ^= 4
		}
	}
}
