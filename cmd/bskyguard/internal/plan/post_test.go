package plan_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
)

// readBesideFiles reads a plan in a folder that has a small file and a huge one.
func readBesideFiles(t *testing.T, text string) (plan.Plan, error) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.png"), []byte("abc"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "huge.png"), nil, 0o600))
	require.NoError(t, os.Truncate(filepath.Join(dir, "huge.png"), 40_000_000))
	return plan.Read(strings.NewReader(strings.ReplaceAll(text, "$POST", post)), dir, nil)
}

func TestPostFields(t *testing.T) {
	file, hi, long := []byte("abc"), batchctx.Post("Hi"), strings.Repeat("One more. ", 40)
	thread := batchctx.Thread("", "a", "b")
	for row, want := range map[string][]batchctx.Item{
		`{"kind":"post","text":"Hi","images":[{"path":"a.png","alt":"A"},{"Data":"YWJj"},"a.png"]}`:                      one(hi.WithImage(file, "A").WithImage(file, "").WithImage(file, "")),
		`{"kind":"post","images":[{"path":"a.png"}]}`:                                                                    one(batchctx.Post("").WithImage(file, "")),
		`{"kind":"reply","parent":"$POST","text":"Hi","Quote":" $POST","langs":" JA"}`:                                   one(batchctx.Reply(post, "Hi").WithQuote(post).WithLangs("ja")),
		`{"kind":"post","text":"Hi","card":{"URI":"https://a.test","title":"T","description":null,"thumbnail":"a.png"}}`: one(hi.WithCard("https://a.test", "T", "").WithThumbnail(file)),
		`{"kind":"post","quote":"$POST","split":true,"replies":"nobody"}`:                                                batchctx.Post("").WithQuote(post).WithReplies().Split(),
		`{"kind":"message","convo":"c","text":"Hi","short_links":true}`:                                                  one(batchctx.Message("c", "Hi").WithShortLinks()),
		`{"kind":"message","convo":"c","text":"Hi","quote":"$POST"}`:                                                     one(batchctx.Message("c", "Hi").WithQuote(post)),
		`{"kind":"message","convo":"c","record":{"text":"Hi"}}`:                                                          one(batchctx.MessageRecord("c", map[string]string{"text": "Hi"})),
		`{"kind":"reply","parent":"$POST","split":true,"text":"` + long + `"}`:                                           batchctx.Split(post, long),
		`{"kind":"thread","langs":["en"],"quote":"$POST","texts":["a",{"text":"b","langs":["de"],"images":[{"path":"a.png"}]}]}`: {
			thread[0].WithLangs("en").WithQuote(post), thread[1].WithLangs("de").WithImage(file, ""),
		},

		`{"kind":"post","text":"Hi","card":{ },"split":false,"images":[],"quote":"","langs":"","texts":[]}`: one(hi),
	} {
		p, err := readBesideFiles(t, row)
		require.NoError(t, err, row)
		assert.Equal(t, want, p.Items, row)
	}
}

func TestBadPostFields(t *testing.T) {
	for fields, want := range map[string]string{
		`"images":"a.png"`:                                 `"images" must be [`,
		`"image":"a.png"`:                                  `takes no "image"`,
		`"images":[{"alt":"A"}]`:                           `either a "path"`,
		`"images":[{"path":"a.png","altText":"A"}]`:        `an image takes no "altText"`,
		`"images":[{"path":"b.png"}]`:                      `b.png`,
		`"images":[{"path":"."}]`:                          `not a regular file`,
		`"images":[{"path":"huge.png"}]`:                   `is 40000000 bytes and the limit is 2000000`,
		`"images":[{"path":"https://a.test/a.png"}]`:       `must be a file on this machine`,
		`"images":[{"data":"!"}]`:                          `"data" must be the file in standard base64`,
		`"images":[` + strings.Repeat(`"a",`, 20) + `"a"]`: `21 images and the limit is`,
		`"card":{"url":"https://a.test"}`:                  `a card takes no "url"`,
		`"card":{"title":"A"}`:                             `a card needs a "uri"`,
		`"card":"visa"`:                                    `a card must be an object such as {"uri"`,
		`"split":"test"`:                                   `"split" must be true or false`,
		`"card":{"uri":"https://a.test","thumb":"a.png"}`:  `a card takes no "thumb"`,
		`"quote":7`:                                        `"quote" must be a string`,
		`"quote":"$POST","Quote":"$POST"`:                  `"quote" is given twice`,
		`"langs":[1]`:                                      `"langs" must be [`,
	} {
		_, err := readBesideFiles(t, `{"kind":"post","text":"Hi",`+fields+`}`)
		assert.ErrorContains(t, err, want, fields)
	}
	for row, want := range map[string]string{
		`{"kind":"post","split":true,"text":"` + strings.Repeat("a", 700_000) + `"}`: `at most 200 items`,
		`{"kind":"post","txt":"Hi","quote":"$POST"}`:                                 `takes no "txt"`,
		`{"kind":"thread","texts":["a",{"text":"b","media":"a.png"}]}`:               `part 2 of "texts": it takes no "media"`,
		`{"kind":"message","convo":"c","text":"Hi","images":[{"path":"a.png"}]}`:     `takes no "images"`,
	} {
		_, err := read(row)
		assert.ErrorContains(t, err, want, row)
	}
}

func TestAnArrayFromElsewhereNamesNoFile(t *testing.T) {
	_, err := plan.FromRows([]jsontext.Value{[]byte(`{"kind":"post","text":"Hi"}`), []byte(`{"kind":"post","images":[{"path":"post_test.go"}]}`)}, nil)
	assert.ErrorContains(t, err, "line 2: no file is read here")
	_, err = plan.FromRows([]jsontext.Value{[]byte(`{"kind":"post","images":["post_test.go"]}`)}, nil)
	assert.ErrorContains(t, err, "no file is read here")
}
