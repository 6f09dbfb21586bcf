package policy

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
)

func (f *facts) Absence(w batchctx.Write, uri syntax.ATURI) batchctx.Absence {
	return f.Explain(uri, f.sawEarlier(w.Index, uri), f.Batch.Sealed)
}

// sawEarlier reports whether the platform has shown the post at uri for an item.
func (f *facts) sawEarlier(item int, uri syntax.ATURI) bool {
	if item < 0 || item >= len(f.Batch.Items) {
		return false
	}
	it := &f.Batch.Items[item]
	sealed := it.Read(f.Batch.Account)
	if !it.Whole {
		// The library has a CID only from the post itself.
		return slices.ContainsFunc([]batchctx.Ref{sealed.Parent, sealed.Quote, sealed.Subject}, func(r batchctx.Ref) bool { return r.URI == uri && r.CID != "" })
	}
	// The agent's own CID may be ahead of the AppView. But neither of these guards
	// passes an item without seeing its target.
	passed := func(g batchctx.Guard) bool {
		return slices.ContainsFunc(it.Checks, func(r batchctx.Result) bool { return r.Guard == g.Name() && slices.Contains(r.Measured, item) })
	}
	return uri == sealed.Parent.URI && passed(guards.WellFormed{}) || uri == sealed.Subject.URI && passed(guards.Repost{})
}
