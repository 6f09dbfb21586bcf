package operation_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// The body that is forwarded holds the operations that were read, and each holds
// the record that the caller wrote, by the account of another JSON reader.
func FuzzARequestSurvivesBeingPutTogetherAgain(f *testing.F) {
	const (
		account = "did:plc:agent"
		repo    = `"repo":"` + account + `",`
		hash    = "bafyreie5737gdxlw5i64vzichcalba3z2v5n6icifvx5xytvske7mr3hpm"
		ref     = `{"uri":"at://reader.test/app.bsky.feed.post/3k","cid":"` + hash + `"}`
		image   = `{"alt":"a","image":{"$type":"blob","ref":{"$link":"` + hash + `"},"mimeType":"image/png","size":1}}`
		post    = `{"text":"#é a.test","langs":["en"],"reply":{"root":` + ref + `,"parent":` + ref + `},` +
			`"facets":[{"index":{"byteStart":0,"byteEnd":3},"features":[{"$type":"app.bsky.richtext.facet#tag","tag":"é"}]}],` +
			`"embed":{"$type":"app.bsky.embed.recordWithMedia","record":{"record":` + ref + `},"media":{"$type":"app.bsky.embed.images","images":[` + image + `]}}}`
	)
	for route, body := range []string{
		`{` + repo + `"collection":"app.bsky.feed.post","record":` + post + `}`,
		`{` + repo + `"collection":"a.b.c","rkey":"self","swapRecord":null,"record":{"n":1234567890123456,"b":{"$bytes":"AQ"},"l":[{"cid":"` + hash + `","mimeType":"a/b"}]}}`,
		`{` + repo + `"collection":"app.bsky.feed.post","rkey":"3k","swapCommit":"` + hash + `"}`,
		`{` + repo + `"validate":false,"writes":[{"$type":"com.atproto.repo.applyWrites#create","collection":"app.bsky.feed.like","value":{"subject":` + ref + `}}]}`,
		`{"convoId":"c","message":` + post + `}`,
		`{"items":[{"convoId":"c","message":{"text":"a"}},{"convoId":"d","message":{"text":"b"}}]}`,
	} {
		f.Add(uint8(route), []byte(body))
	}
	f.Fuzz(func(t *testing.T, n uint8, body []byte) {
		route := operation.Routes()[int(n)%len(operation.Routes())]
		request, err := operation.Parse(route, body)
		if err != nil {
			return
		}
		forwarded, err := request.Body()
		require.NoError(t, err)
		again, err := operation.Parse(route, forwarded)
		require.NoError(t, err)
		require.Equal(t, request.Ops, again.Ops)
		require.Equal(t, request.Repo, again.Repo)

		given := recordsIn(t, body)
		require.Len(t, given, len(request.Ops))
		for i, op := range request.Ops {
			if _, err := op.Check(account); op.Action == operation.Delete || err != nil {
				continue
			}
			if op.Action != operation.Message {
				given[i]["$type"] = op.Collection
			}
			var record map[string]any
			require.NoError(t, json.Unmarshal(op.Record, &record))
			require.Equal(t, given[i], record)

			// The time is no part of a key, and any field that a reader might see is.
			changed := func(field string) string {
				record[field] = "changed"
				other := op
				other.Record, err = json.Marshal(record)
				require.NoError(t, err)
				return other.Key(account)
			}
			require.Equal(t, op.Key(account), changed("createdAt"))
			if record["postscript"] != "changed" {
				require.NotEqual(t, op.Key(account), changed("postscript"))
			}
		}
	})
}

// recordsIn returns the record of each operation in a body that Parse took.
func recordsIn(t *testing.T, body []byte) (records []map[string]any) {
	type operation struct{ Record, Value, Message any }
	var read struct {
		operation
		Collection, ConvoID string
		Writes, Items       []operation
	}
	require.NoError(t, json.Unmarshal(body, &read))
	ops := slices.Concat(read.Writes, read.Items)
	if read.Collection != "" || read.ConvoID != "" {
		ops = []operation{read.operation}
	}
	records = make([]map[string]any, len(ops))
	for i, op := range ops {
		for _, value := range []any{op.Record, op.Value, op.Message} {
			if record, ok := value.(map[string]any); ok {
				records[i] = record
			}
		}
	}
	return records
}
