package lookup

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Unneeded returns what [Finder.Gather] would, if it is plain that no request is
// needed for that: the writes are posts that point at nothing and nobody.
func Unneeded(account syntax.DID, writes []batchctx.Write, needs batchctx.Need) (Findings, bool) {
	points := func(w batchctx.Write) bool {
		return w.Kind != batchctx.KindPost || w.Quote.URI != "" || slices.ContainsFunc(w.Facets, func(f batchctx.Facet) bool { return f.Mention != "" })
	}
	if needs&batchctx.NeedOwnLabel != 0 || slices.ContainsFunc(writes, points) {
		return Findings{}, false
	}
	return Findings{New(Platform{}, new(Cache), time.Time{}), account}, true
}
