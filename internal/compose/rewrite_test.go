package compose

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

func TestAnEditKeepsALinkOnItsWords(t *testing.T) {
	const prices = "https://shop.test/prices"
	// Brackets stand round the words that link to prices, and braces round any other link.
	for old, want := range map[string]string{
		"See our [price list]":            "See our [price list]!",
		"See [the list].":                 "Voilà: [the list], and {https://shop.test/hours}",
		"Look [here].":                    "Not there.",
		"Not here, but [here].":           "Oh, not here, but [here]!",
		"[shop.test/pri...] has them":     "They are at [shop.test/pri...]",
		"At [https://shop.test/p] today":  "At {https://shop.test/peas} today",
		"こちらの[価格表]です":                     "新しい[価格表]をどうぞ",
		"The [price list] and its tariff": "The tariff",
	} {
		bare := strings.NewReplacer("[", "", "]", "", "{", "", "}", "").Replace
		link := batchctx.Facet{Start: strings.Index(old, "["), End: strings.Index(old, "]") - 1, Link: prices}
		text := bare(want)
		got, end := "", 0
		for _, f := range keepFacets(batchctx.Write{Text: bare(old), Facets: []batchctx.Facet{link}}, text, richtext.Detect(text)) {
			marks := "{}"
			if f.Link == prices {
				marks = "[]"
			}
			got += text[end:f.Start] + marks[:1] + text[f.Start:f.End] + marks[1:]
			end = f.End
		}
		assert.Equal(t, want, got+text[end:])
	}
}
