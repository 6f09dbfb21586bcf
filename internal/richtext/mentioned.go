package richtext

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Mentioned returns the accounts that a post by author notifies by mentioning
// them, each once. A mention in a message notifies nobody.
func Mentioned(w batchctx.Write, author syntax.DID) (dids []syntax.DID) {
	for _, f := range w.Facets {
		if f.Mention != "" && f.Mention != author.String() && w.Kind != batchctx.KindMessage {
			dids = append(dids, syntax.DID(f.Mention))
		}
	}
	slices.Sort(dids)
	return slices.Compact(dids)
}
