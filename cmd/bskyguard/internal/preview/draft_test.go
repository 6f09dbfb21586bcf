package preview_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

type object = map[string]any

func TestADraftsSizeHasABoundWhateverItHolds(t *testing.T) {
	long, labels := strings.Repeat("k", 4000), map[string]string{}
	var images []object
	var facets []batchctx.Facet
	var deep any = 1
	for n := range 2000 {
		images = append(images, object{"alt": "a", "image": object{}})
		facets = append(facets, batchctx.Facet{End: 1, Link: "https://a.test/" + long})
		labels[fmt.Sprint(n)] = "x"
		deep = object{"nested": deep, "value": n}
	}
	for name, holds := range map[string]struct {
		record object
		item   ledgerfile.ReceiptItem
	}{
		"a long key over many values": {record: object{long: make([]int, 50_000)}},
		"deep nesting":                {record: object{"extra": deep}},
		"many languages":              {record: object{"langs": strings.Fields(strings.Repeat("en ", 50_000))}},
		"many images":                 {record: object{"embed": object{"$type": "app.bsky.embed.images", "images": images}}},
		"many labels":                 {item: ledgerfile.ReceiptItem{Labels: labels}},
		"a long text":                 {item: ledgerfile.ReceiptItem{Draft: ledgerfile.Draft{Write: batchctx.Write{Text: strings.Repeat(long, 200)}}}},
		"many links":                  {item: ledgerfile.ReceiptItem{Draft: ledgerfile.Draft{Write: batchctx.Write{Text: "a", Facets: facets}}}},
	} {
		var err error
		holds.item.Kind = batchctx.KindPost
		holds.item.Draft.Record, err = json.Marshal(holds.record)
		require.NoError(t, err)
		d := preview.Describe(ledgerfile.Receipt{}, holds.item)
		assert.True(t, d.Cut, name)
		shown := fmt.Sprint(d.Text, d.Body, d.Links, d.Images, d.Langs, d.Other, d.Labels)
		assert.Less(t, len(shown), 64<<10, name)
	}
}

func TestAnOldFindingLosesTheRemedyThatWasForTheAgent(t *testing.T) {
	for want, v := range map[string]batchctx.Violation{
		"It reaches did:plc:abc, which labels itself a bot.":     {Guard: "known bot", Message: "reply 1 reaches did:plc:abc, which labels itself a bot; drop it, or give AllowBot a reason"},
		"it has 311 characters.":                                 {Guard: "item", Message: "item 2: it has 311 graphemes; split it"},
		"see https://bsky.app/profile/did:plc:abc/post/3k; stop": {Guard: "a user's", Message: "see at://did:plc:abc/app.bsky.feed.post/3k; stop"},
	} {
		assert.Equal(t, want, preview.Findings([]batchctx.Violation{v})[0].String())
	}
}
