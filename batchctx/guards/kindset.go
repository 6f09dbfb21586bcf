package guards

import (
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A KindSet is a set of kinds of write. Unlike a slice it can be compared with
// ==, and so can a guard that has one.
type KindSet struct{ names string }

// Kinds returns the set of the given kinds.
func Kinds(kinds ...batchctx.Kind) KindSet {
	var names strings.Builder
	for _, kind := range slices.Compact(slices.Sorted(slices.Values(kinds))) {
		names.WriteString(string(kind) + "\n")
	}
	return KindSet{names.String()}
}

// List returns the kinds in alphabetical order.
func (s KindSet) List() (kinds []batchctx.Kind) {
	for name := range strings.Lines(s.names) {
		kinds = append(kinds, batchctx.Kind(strings.TrimSuffix(name, "\n")))
	}
	return kinds
}
