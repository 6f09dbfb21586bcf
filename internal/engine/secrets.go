package engine

import (
	"context"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/secret"
)

// blanker tells the policy the call's credentials, and returns what blanks them.
// Drafts are blanked before anything else reads them, so no entry, error or log
// line can hold a secret. The secret guard then refuses the marker that is left.
func (e *Engine) blanker(ctx context.Context) *secret.Finder {
	credentials := []string{e.Platform.Token}
	if e.Credentials != nil {
		credentials = append(credentials, e.Credentials(ctx)...)
	}
	e.usePolicy(e.Policy.Knowing(credentials...))
	return e.Policy.Blanker(e.Ledger.Now())
}

func blankOps(f *secret.Finder, ops []operation.Op) {
	for i, op := range ops {
		ops[i].Record, ops[i].RKey = f.BlankJSON(op.Record), f.Blank(op.RKey)
	}
}

// blankItems returns copies, since items are shared with the caller.
func blankItems(f *secret.Finder, items []batchctx.Item) []batchctx.Item {
	blanked := make([]batchctx.Item, len(items))
	for i, item := range items {
		s := draft.Item(item).Spec()
		s.Text, s.RKey, s.AllowBot, s.Record = f.Blank(s.Text), f.Blank(s.RKey), f.Blank(s.AllowBot), f.BlankJSON(s.Record)
		s.Ask = f.Blank(s.Ask)
		if labels := s.Labels; labels != nil {
			s.Labels = map[string]string{}
			for key, value := range labels {
				s.Labels[f.Blank(key)] = f.Blank(value)
			}
		}
		s.Embed.Images = slices.Clone(s.Embed.Images)
		for n, image := range s.Embed.Images {
			s.Embed.Images[n].Alt = f.Blank(image.Alt)
		}
		if c := s.Embed.Card; c != nil {
			s.Embed.Card = &draft.Card{URI: f.Blank(c.URI), Title: f.Blank(c.Title), Description: f.Blank(c.Description)}
		}
		blanked[i] = batchctx.Item(draft.NewItem(s))
	}
	return blanked
}
