package guardedxrpc

import (
	"context"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// explain says why an operation matches no item, by way of the nearest.
func (m *matcher) explain(s slot) string {
	b := m.batch
	asked := s.op.Read(b.Account)
	if i := slices.Index(m.keys, s.key); i >= 0 {
		return fmt.Sprintf("the request holds item %d twice, and each item goes out once", i+1)
	}
	nearest, differences, moves := -1, []string(nil), b.Moves()
	for i := range b.Items {
		d := s.op.Differences(b.Items[i].Relinked(moves), b.Account)
		if len(d) > 0 && d[0] != "kind" && (nearest < 0 || len(d) < len(differences)) {
			nearest, differences = i, d
		}
	}
	if nearest < 0 {
		return fmt.Sprintf("the batch holds no such %s; seal it first", asked.Kind)
	}
	why := fmt.Sprintf("the request's %s matches no item: it differs from item %d in %s", asked.Kind, nearest+1, plain.List(differences))
	for _, f := range asked.Facets {
		if err := richtext.Validate(asked.Text, f); err != nil {
			return fmt.Sprintf("%s, and %v", why, err)
		} else if slices.Contains(differences, "facets") && !richtext.IsMarkup(asked.Text, f) {
			why += fmt.Sprintf(", and %s says more than the text under it", richtext.Name(f))
		}
	}
	return why + "; send what was sealed, or seal the whole record with batchctx.Record"
}

// checkMentions refuses a mention that the request added to a sealed text and
// that points at someone other than the handle under it.
func (w *write) checkMentions(ctx context.Context, f *lookup.Finder, asked batchctx.Write) error {
	if !slices.ContainsFunc(asked.Facets, func(f batchctx.Facet) bool { return f.Mention != "" }) {
		return nil
	}
	sealed := w.batch.View(asked.Index, w.batch.Items[asked.Index].Op).Facets
	for _, facet := range asked.Facets {
		if facet.Mention == "" || slices.ContainsFunc(sealed, func(s batchctx.Facet) bool {
			return s.Mention == facet.Mention && s.Start == facet.Start && s.End == facet.End
		}) {
			continue
		}
		// It matched, so the text under it is "@" and a handle.
		handle := syntax.Handle(asked.Text[facet.Start+1 : facet.End])
		if did, err := f.Resolve(ctx, handle); err != nil {
			return unavailable(err)
		} else if did.String() != facet.Mention {
			return refuse(w.batchID, ruleSeal, fmt.Sprintf("%s: %s mentions %s, who is not @%s; correct or drop the facet", asked, richtext.Name(facet), facet.Mention, handle), asked.Index)
		}
	}
	return nil
}
