package guards_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

const (
	wellFormed = "well-formed"
	family     = "👨‍👩‍👧‍👦" // one grapheme of 25 bytes
)

func TestMalformedPostsAreRefused(t *testing.T) {
	w := newWorld(t)
	for want, item := range map[string]batchctx.Item{
		"the text is 321 graphemes and the limit is 300; cut 21": batchctx.Post(strings.Repeat("a", 280) + " https://a.test/" + strings.Repeat("b", 25)),
		"the text is 301 graphemes":                              post(strings.Repeat("あ", 301), nil),
		"the text is 3025 bytes and the limit is 3000":           batchctx.Post(strings.Repeat(family, 121)),
		"the text is blank":                                      batchctx.Post(" \n"),
		"facet 1 (bytes 2-5) starts inside a character":          post("😀 #go", facet(2, 5, "tag", "tag", "go")),
		"facet 1 (bytes 0-2) ends inside a character":            post("😀 #go", facet(0, 2, "tag", "tag", "go")),
		"facet 1 (bytes 5-9) is out of range":                    post("😀 #go", facet(5, 9, "tag", "tag", "go")),
		"facet 1 (bytes 8-5) is out of range":                    post("😀 #go", facet(8, 5, "tag", "tag", "go")),
		`features[0].did "@gone.test" is not a DID`:              post("@gone.test", facet(0, 10, "mention", "did", "@gone.test")),
		"features[0].tag is 65 graphemes":                        post("#go", facet(0, 3, "tag", "tag", strings.Repeat("a", 65))),
		"tags[0] is 650 bytes and the limit is 640":              post("Hi.", object{"tags": []string{strings.Repeat(family, 26)}}),
		`createdAt "2026-01-02T03:04:05" has no time zone`:       post("Hi.", object{"createdAt": "2026-01-02T03:04:05"}),
		`createdAt "yesterday" is not`:                           post("Hi.", object{"createdAt": "yesterday"}),
		"it has 4 langs":                                         post("Hi.", object{"langs": []string{"en", "ja", "fr", "de"}}),
		"it has 9 tags":                                          post("Hi.", object{"tags": strings.Fields("a b c d e f g h i")}),

		"it has 5 embed.images and the limit is 4": post("Hi.", object{"embed": object{"$type": "app.bsky.embed.images", "images": slices.Repeat([]object{{"image": blob("image/png"), "alt": ""}}, 5)}}),
		"embed.external.description is missing":    post("Hi.", object{"embed": object{"$type": "app.bsky.embed.external", "external": object{"uri": "https://a.test", "title": "A"}}}),
		"facets is null":                           post("Hi.", object{"facets": nil}),
		`its rkey must be "self"`:                  batchctx.Record(profiles, object{"displayName": "A"}),
		"name is empty":                            batchctx.Record("app.bsky.graph.list", object{"name": "", "purpose": "app.bsky.graph.defs#curatelist"}),
		"is ahead, since it is":                    post("Hi.", object{"createdAt": time.Now().Add(9 * time.Hour).UTC().Format(time.RFC3339)}),

		`covers "day #des" and not "#dessert", which is at bytes 29-37`: post("Crème brûlée is £4 today #dessert", facet(25, 33, "tag", "tag", "dessert")),
		`is the tag "dessert", but covers "today"`:                      post("today only", facet(0, 5, "tag", "tag", "dessert")),
		`covers " @reader.tes"`:                                         post("Café @reader.test", facet(5, 17, "mention", "did", "did:web:reader.test")),
		`covers " https://a.test/men"`:                                  post("Café https://a.test/menu", facet(5, 24, "link", "uri", "https://a.test/menu")),
	} {
		t.Run(want, func(t *testing.T) {
			assert.Contains(t, w.in(t).refuses(wellFormed, item).Message, want)
		})
	}
}

func TestPostsAtTheLimitsAreStored(t *testing.T) {
	newWorld(t).sends(
		batchctx.Post(strings.Repeat("あ", 300)),
		batchctx.Post(strings.Repeat("क्षि", 200)+strings.Repeat("a", 100)),
		batchctx.Post(strings.Repeat(family, 120)),
		batchctx.Post("#"+strings.Repeat(family, 26)+" is too long to be a tag, so it stays text"),
		post("😀 #go", facet(5, 8, "tag", "tag", "go")),
		post("Rye, #Fresh-Bread!", facet(5, 18, "tag", "tag", "freshbread")),
		post("A hidden tag", facet(0, 0, "tag", "tag", "go")),
		post("Thanks, Reader", facet(8, 14, "mention", "did", "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa")),
		post("Our menu, also at https://a.test/menu", facet(4, 8, "link", "uri", "https://a.test/menu")),
		post("パン", facet(0, 6, "link", "uri", "https://例え.test/パン")),
		post("New things.", object{"mood": 1, "embed": object{"$type": "example.unknown.embed", "images": 1}}),
		post("Hi.", object{"createdAt": "2026-01-02T12:04:05.123456+09:00", "langs": []string{"en", "ja", "fr"}, "tags": strings.Fields("a b c d e f g h")}),
		post("", object{"embed": object{"$type": "app.bsky.embed.external", "external": object{"uri": "https://a.test", "title": "A", "description": ""}}}),
	)
}

func TestMessagesHaveTheirOwnLimit(t *testing.T) {
	w := newWorld(t)
	convo := w.convo(w.reader)
	assert.Contains(t, w.refuses(wellFormed, batchctx.Message(convo, w.text(1001))).Message, "the limit is 1000; cut 1")
	w.sends(batchctx.Message(convo, w.text(1000)))
}

// Every guard runs, so each must get through a text far over the limit.
func TestHugeTextsAreRefused(t *testing.T) {
	w := newWorld(t)
	_, err := w.client.Send(t.Context(), w.replies(strings.Repeat("a", 200_000), "https://a.test"+strings.Repeat(")", 200_000), "Short.")...)
	require.ErrorIs(t, err, guardedxrpc.ErrRefused)
	assert.ErrorContains(t, err, "200000 graphemes")
	assert.Zero(t, w.stored())
}

func TestTheRootMustBeTheThreads(t *testing.T) {
	w := newWorld(t)
	a := w.reader.Post("A")
	b := w.reader.Reply(a, "B")
	wrong := post("C", object{"reply": object{"parent": ref(b), "root": ref(b)}})
	assert.Contains(t, w.refuses(wellFormed, wrong).Message, "the thread's root is "+a.URI)

	w.sends(post("C", object{"reply": object{"parent": ref(b), "root": ref(a)}}))
	w.sends(batchctx.Reply(b.URI, "D"))
	assert.Contains(t, string(w.agent.Posts()[1].Value), a.URI)
}

func TestAParentThatCannotBeSeen(t *testing.T) {
	inBubble(t, func(w *world) {
		parent := w.reader.Post("Fresh from the firehose.")
		w.pds.Lag(parent.URI)
		w.sends(post("Hello.", object{"reply": object{"parent": ref(parent), "root": ref(parent)}}))
		assert.Equal(w, 1, w.coverage(wellFormed).Abstained)
		w.unavailable(batchctx.Reply(parent.URI, "Hi."))
	})
}

func TestWellFormedJudgesAPostWithNoFacts(t *testing.T) {
	long := batchctx.Write{Kind: batchctx.KindPost, Text: strings.Repeat("a", 301), Collection: posts}
	long.Record = []byte(`{"text": "` + long.Text + `"}`)
	require.Len(t, guards.WellFormed{}.Check([]batchctx.Write{long}, nil).Violations, 1)
}
