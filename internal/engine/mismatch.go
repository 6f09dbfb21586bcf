package engine

import (
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// explain says why an operation matches no item, by way of the nearest.
func (m *matcher) explain(s match) string {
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
