package compose

import (
	"context"
	"strings"

	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// Rewrite returns the post or message op with another text, and with the facets
// that the new text spells out. Its error is [BadInput] or a failed lookup.
func (c *Composer) Rewrite(ctx context.Context, op operation.Op, text string) (operation.Op, error) {
	if len(text) > operation.MaxBytes {
		return op, badInputf("its text is over the limit of %d bytes", operation.MaxBytes)
	}
	spec, old := draft.Spec{Text: text}, op.Read(c.Account)
	// Whoever edits copies a shortened link as it is shown. Taken at its word,
	// that would lead to an address that is cut off.
	for _, f := range old.Facets {
		if f.Link == "" || richtext.Validate(old.Text, f) != nil {
			continue
		}
		shown := old.Text[f.Start:f.End]
		if short, _ := richtext.Shorten(f.Link); short == shown && strings.HasSuffix(shown, "...") && strings.Contains(spec.Text, shown) {
			spec.Text, spec.ShortLinks = strings.Replace(spec.Text, shown, f.Link, 1), true
		}
	}
	text, facets, err := c.richText(ctx, spec)
	if err != nil {
		return op, err
	}
	if op, err = op.WithText(text, facets); err != nil {
		return op, BadInput{err}
	}
	return op, nil
}
