package operation

import (
	"bytes"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// KeyWithoutCashtags is the key that o would have with no facets over its
// cashtags, or "" if it has none. Such a facet only marks up what the text says,
// so two writes that differ in no more are the same to a reader. [Op.Key] counts
// it all the same, and cannot change.
func (o Op) KeyWithoutCashtags(account syntax.DID) string {
	if !bytes.Contains(o.Record, []byte(`"tag":"$`)) {
		return ""
	}
	w, record := o.Read(account), o.decode()
	if len(w.Facets) == 0 {
		return ""
	}
	facets, _ := record["facets"].([]any)
	var kept []any
	for i, facet := range facets {
		if slices.ContainsFunc(w.Facets, func(f batchctx.Facet) bool { return f.Index == i && !richtext.IsCashtag(w.Text, f) }) {
			kept = append(kept, facet)
		}
	}
	record["facets"] = kept
	o.Record = encode(record)
	return o.Key(account)
}
