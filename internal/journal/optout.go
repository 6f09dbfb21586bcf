package journal

import (
	"cmp"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// The entries about opt-outs. They are of version 2, so that a release which
// would not honour one stops instead.
const (
	TypeOptOut Type = "optout" // an account asked to be left alone
	TypeOptIn  Type = "optin"  // its opt-out is withdrawn
)

func (x *index) applyOptOut(e *Entry) {
	if k := hashed(e.DID.String()); e.Type == TypeOptOut {
		optOuts.put(x, k, x.row)
	} else {
		optOuts.delete(x, k)
	}
}

func (x *index) readOptOut(ref Ref) batchctx.OptOut {
	e := cmp.Or(x.entry(ref), new(Entry))
	return batchctx.OptOut{DID: e.DID, Reason: e.Reason, At: e.At.UTC()}
}

// OptOut returns did's standing opt-out, if it has one.
func (tx *Tx) OptOut(did syntax.DID) (batchctx.OptOut, bool) {
	ref, ok := optOuts.get(tx.index, hashed(did.String()))
	if !ok {
		return batchctx.OptOut{}, false
	}
	return tx.index.readOptOut(ref), true
}

// HasOptOuts reports whether anyone's opt-out stands.
func (tx *Tx) HasOptOuts() bool {
	for range optOuts.ascend(tx.index, under("")) {
		return true
	}
	return false
}

// OptOuts returns the standing opt-outs, by DID.
func (tx *Tx) OptOuts() (all []batchctx.OptOut) {
	for _, ref := range optOuts.ascend(tx.index, under("")) {
		all = append(all, tx.index.readOptOut(ref))
	}
	slices.SortFunc(all, func(a, b batchctx.OptOut) int { return cmp.Compare(a.DID, b.DID) })
	return all
}
