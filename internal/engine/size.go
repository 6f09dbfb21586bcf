package engine

import (
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
)

// maxFacets is more than the longest message has room for. Each can cost a lookup.
const maxFacets = 400

// checkSize refuses a draft that would cost too much to check or to record.
func checkSize(d *journal.Draft, w batchctx.Write) error {
	switch {
	case len(d.AllowBot) > journal.MaxNotes:
		return fmt.Errorf("its reason for AllowBot is %d bytes and the limit is %d; shorten it", len(d.AllowBot), journal.MaxNotes)
	case len(w.Facets) > maxFacets:
		return fmt.Errorf("it has %d facets and the limit is %d; drop %d", len(w.Facets), maxFacets, len(w.Facets)-maxFacets)
	}
	return journal.CheckLabels(d.Labels)
}
