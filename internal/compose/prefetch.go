package compose

import (
	"context"
	"slices"
	"sync"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// prefetch asks for every post that items point at together, which takes far fewer
// requests than asking as each is drafted. Drafting reports whatever is wrong.
func (c *Composer) prefetch(ctx context.Context, items []batchctx.Item) {
	targets := make([][]lookup.Target, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		add := func(target string, fresh bool) {
			if uri, err := ParseTarget(ctx, c.Finder, target); err == nil && uri.Collection() == operation.Posts && c.Waiting[uri] == nil {
				targets[i] = append(targets[i], lookup.Target{URI: uri, Fresh: fresh})
			}
		}
		if spec := draft.Item(item).Spec(); spec.Err == nil {
			wg.Go(func() {
				if spec.Form == draft.Text || spec.Form == draft.Repost {
					add(spec.Target, spec.Form == draft.Repost)
				}
				add(spec.Embed.Quote, false)
			})
		}
	}
	wg.Wait()
	c.Finder.Fetch(ctx, slices.Concat(targets...))
}
