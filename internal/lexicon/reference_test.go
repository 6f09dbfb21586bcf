package lexicon_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/lexicon"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

const (
	someCID = "bafyreie5737gdxlw5i64vzichcalba3z2v5n6icifvx5xytvske7mr3hpm"
	someTID = "3k2aaaaaaaaa2"
)

// samples has valid records with every field filled in. The names in capitals are
// replaced by parts.
var samples = []struct{ collection, fields string }{
	{"feed.post", `"text": "Hi", "facets": FACETS, "reply": {"root": REF, "parent": REF}, "langs": ["en"], "labels": LABELS, "tags": ["go"], "createdAt": "2026-01-02T03:04:05Z"`},
	{"feed.post", `"text": "", "embed": {"$type": "app.bsky.embed.images", "images": [{"image": PNG, "alt": "", "aspectRatio": RATIO}]}`},
	{"feed.post", `"text": "", "embed": {"$type": "app.bsky.embed.gallery", "items": [{"$type": "app.bsky.embed.gallery#image", "image": PNG, "alt": "", "aspectRatio": RATIO}]}`},
	{"feed.post", `"text": "", "embed": {"$type": "app.bsky.embed.video", "video": MP4, "alt": "", "presentation": "gif", "captions": [{"lang": "en", "file": VTT}]}`},
	{"feed.post", `"text": "", "embed": {"$type": "app.bsky.embed.recordWithMedia", "record": {"record": REF}, "media": CARD}`},
	{"feed.post", `"text": "", "embed": {"$type": "app.bsky.embed.record", "record": REF}, "unknown": {"a": 1}`},
	{"feed.like", `"subject": REF, "via": REF`},
	{"feed.repost", `"subject": REF, "via": REF`},
	{"feed.threadgate", `"post": ATURI, "allow": [{"$type": "app.bsky.feed.threadgate#listRule", "list": ATURI}], "hiddenReplies": [ATURI]`},
	{"feed.postgate", `"post": ATURI, "embeddingRules": [{"$type": "app.bsky.feed.postgate#disableRule"}], "detachedEmbeddingUris": [ATURI]`},
	{"feed.generator", `"did": DID, "displayName": "A", "description": "", "descriptionFacets": [], "avatar": PNG, "acceptsInteractions": true, "contentMode": "x"`},
	{"graph.follow", `"subject": DID, "via": REF`},
	{"graph.block", `"subject": DID`},
	{"graph.listblock", `"subject": ATURI`},
	{"graph.listitem", `"subject": DID, "list": ATURI`},
	{"graph.list", `"name": "A", "purpose": "app.bsky.graph.defs#curatelist", "description": "", "avatar": PNG`},
	{"graph.starterpack", `"name": "A", "list": ATURI, "description": "", "feeds": [{"uri": ATURI}]`},
	{"graph.verification", `"subject": DID, "handle": "a.test", "displayName": ""`},
	{"actor.profile", `"displayName": "", "description": "", "pronouns": "", "website": "https://a.test", "avatar": PNG, "banner": PNG, "pinnedPost": REF, "joinedViaStarterPack": REF`},
	{"actor.status", `"status": "app.bsky.actor.status#live", "durationMinutes": 5, "embed": CARD`},
}

func sample(t *testing.T, collection, fields string) (record map[string]any) {
	blob := func(mime string) string {
		return `{"$type": "blob", "mimeType": "` + mime + `", "size": 9, "ref": {"$link": "bafkreibme22gw2h7y2h7tg2fhqotaqjucnbc24deqo72b6mkl2egezxhvy"}}`
	}
	const uri = `"at://did:plc:aaaaaaaaaaaaaaaaaaaaaaaa/app.bsky.feed.post/` + someTID + `"`
	fields = strings.NewReplacer(
		"FACETS", `[{"index": {"byteStart": 0, "byteEnd": 1}, "features": [{"$type": "app.bsky.richtext.facet#link", "uri": "https://a.test"},
			{"$type": "app.bsky.richtext.facet#tag", "tag": "go"}, {"$type": "app.bsky.richtext.facet#mention", "did": "did:web:a.test"}]}]`,
		"LABELS", `{"$type": "com.atproto.label.defs#selfLabels", "values": [{"val": "bot"}]}`,
		"CARD", `{"$type": "app.bsky.embed.external", "external": {"uri": "https://a.test", "title": "", "description": "", "thumb": `+blob("image/gif")+`}}`,
		"REF", `{"uri": `+uri+`, "cid": "`+someCID+`"}`, "ATURI", uri, "DID", `"did:web:a.test"`, "RATIO", `{"width": 1, "height": 1}`,
		"PNG", blob("image/png"), "MP4", blob("video/mp4"), "VTT", blob("text/vtt"),
	).Replace(fields)
	require.NoError(t, json.Unmarshal([]byte(`{"$type": "`+collection+`", `+fields+`}`), &record))
	return record
}

// absent stands for a field that is left out.
type absent struct{}

// variants returns other values for a field: of other types, at each limit that any
// lexicon has, and in the forms that readers of its format disagree about.
func variants(name string, value any) []any {
	all := []any{absent{}, nil, map[string]any{}}
	switch v := value.(type) {
	case string:
		all = append(all, "", 1, "two words")
		switch {
		case name == "$type":
			return []any{absent{}, 1, "example.unknown.type"} // An empty one is not atproto data.
		case name == "mimeType":
			return []any{"image/jpeg", "image/webp", "video/webm"}
		case name == "createdAt":
			return []any{"", 1, "2026-01-02T03:04:05", "2026-01-02T03:04:05.123456789+09:00", "2026-01-02T03:04:05+0000", "2026-01-02 03:04:05Z", "2026-01-02T03:04:05-00:00", "2026-01-02t03:04:05z"}
		case v == "en":
			return append(all, "EN", "en-us", "pt_BR", "zh-Hant-TW", "english", "x-elvish", "i-klingon")
		case strings.HasPrefix(v, "https:"):
			return append(all, "a.test", "Https://a.test", "https://例え.test/パン", "https://a.test/a b", "https://a.test/a\u00a0b", "s3://a", "mailto:a@a.test", "https://")
		case strings.HasPrefix(v, "at:"):
			return append(all, "at://a.test/app.bsky.feed.post/a", "at://did:web:a.test", v+"/", "https://a.test")
		case strings.HasPrefix(v, "did:"), v == "a.test", v == someCID:
			return append(all, "b.test", "@b.test", "did:plc:", "bafyreinotacid")
		}
		for _, limit := range []int{20, 24, 50, 64, 128, 256, 300} {
			all = append(all, strings.Repeat("a", limit), strings.Repeat("a", limit+1))
		}
		return append(all, strings.Repeat("क्षि", 20), strings.Repeat("क्षि", 250), strings.Repeat("👨‍👩‍👧‍👦", 26), strings.Repeat("👨‍👩‍👧‍👦", 121))
	case float64:
		if name == "size" {
			return []any{20_000, 20_001, 1_000_000, 1_000_001, 2_000_000, 2_000_001, 300_000_000, 300_000_001}
		}
		return append(all, -1, 0, "1")
	case []any:
		for _, limit := range []int{3, 4, 5, 8, 10, 20, 50, 300} {
			all = append(all, slices.Repeat(v[:min(1, len(v))], limit), slices.Repeat(v[:min(1, len(v))], limit+1))
		}
		return append(all, []any{})
	}
	return append(all, "text")
}

// eachVariant changes each value under object in turn, calls try, and puts it back.
func eachVariant(path string, object map[string]any, try func(change string)) {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		value := object[name]
		if name == "$type" && (path == "" || value == "blob") || name == "ref" {
			continue
		}
		for _, variant := range variants(name, value) {
			if object[name] = variant; variant == (absent{}) {
				delete(object, name)
			}
			try(fmt.Sprintf("%s.%s = %.60s", path, name, fmt.Sprintf("%#v", variant)))
		}
		object[name] = value
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for i, item := range items {
			if inner, ok := item.(map[string]any); ok {
				eachVariant(path+"."+name, inner, try)
			} else if isList {
				for _, items[i] = range variants("", item)[1:] {
					try(fmt.Sprintf("%s.%s[%d] = %.60s", path, name, i, fmt.Sprintf("%#v", items[i])))
				}
				items[i] = item
			}
		}
	}
}

func TestTheReferencePDSAgrees(t *testing.T) {
	account, err := testbed.SignUp(t.Context(), testbed.NeedReference(t).Home, "lexicon")
	require.NoError(t, err)
	accepted, rejected := 0, 0
	compare := func(collection, rkey string, record map[string]any, change string) {
		data, err := json.Marshal(record)
		require.NoError(t, err)
		faults := lexicon.Validate(lexicon.Record{Collection: collection, RKey: rkey, JSON: data})

		// The library adds createdAt. The swap fails after validation, so nothing is stored.
		stamped := map[string]any{"createdAt": "2026-01-02T03:04:05Z"}
		maps.Copy(stamped, record)
		body := map[string]any{"repo": account.DID(), "collection": collection, "rkey": rkey, "record": stamped, "swapCommit": someCID}
		answer := account.Client().Do(t.Context(), xrpc.Procedure, "application/json", "com.atproto.repo.createRecord", nil, body, nil)
		refusal, ok := errors.AsType[*xrpc.XRPCError](answer)
		require.True(t, ok, "%v", answer)
		if refusal.ErrStr == "InvalidSwap" {
			accepted++
			assert.Empty(t, faults, "%s: %s", collection, change)
		} else {
			rejected++
			require.Equal(t, "InvalidRequest", refusal.ErrStr, "%s: %v", change, refusal)
			assert.NotEmpty(t, faults, "%s: %s: %.200v", collection, change, refusal)
		}
	}
	for _, s := range samples {
		collection, rkey := "app.bsky."+s.collection, someTID
		if strings.HasPrefix(s.collection, "actor.") {
			rkey = "self"
		}
		record := sample(t, collection, s.fields)
		for _, other := range []string{someTID, "self", "my-key"} {
			compare(collection, other, record, "rkey "+other)
		}
		eachVariant("", record, func(change string) { compare(collection, rkey, record, change) })
	}
	t.Logf("the PDS accepted %d records and rejected %d", accepted, rejected)
	assert.Greater(t, min(accepted, rejected), 300)
}
