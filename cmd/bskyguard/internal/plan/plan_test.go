package plan_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
)

const post = "at://did:plc:reader/app.bsky.feed.post/3kpost"

func read(text string) (plan.Plan, error) {
	return plan.Read(strings.NewReader(strings.ReplaceAll(text, "$POST", post)))
}

func one(item batchctx.Item) []batchctx.Item { return []batchctx.Item{item} }

func TestRows(t *testing.T) {
	for row, want := range map[string][]batchctx.Item{
		`{"kind":"post","text":" Hi\n"}`:                                         one(batchctx.Post(" Hi\n")),
		`{"kind":"reply","parent":" $POST ","text":"Hi"}`:                        one(batchctx.Reply(post, "Hi")),
		`{"kind":"thread","texts":["a","b"]}`:                                    batchctx.Thread("", "a", "b"),
		`{"kind":"thread","parent":"$POST","texts":["a","b"]}`:                   batchctx.Thread(post, "a", "b"),
		`{"kind":"repost","subject":"$POST"}`:                                    one(batchctx.Repost(post)),
		`{"kind":"message","convo":"c","text":"Hi"}`:                             one(batchctx.Message("c", "Hi")),
		`{"kind":"message","convoId":"c","text":"Hi"}`:                           one(batchctx.Message("c", "Hi")),
		`{"kind":"record","collection":"a.b.c","record":{"n":9007199254740993}}`: one(batchctx.Record("a.b.c", map[string]int64{"n": 9007199254740993})),
		`{"kind":"put","collection":"a.b.c","rkey":"k","record":{"Text":1}}`:     one(batchctx.Put("a.b.c", "k", map[string]int{"Text": 1})),
		`{"kind":"delete","uri":"$POST"}`:                                        one(batchctx.Delete(post)),

		`{"Kind":"Reply","PARENT":"$POST","Text":"Hi","allow_bot":"it asked"}`:           one(batchctx.Reply(post, "Hi").AllowBot("it asked")),
		`{"kind":"post","text":"Hi","parent":null,"convo":"","allowBot":false,"x":null}`: one(batchctx.Post("Hi")),
		`{"kind":"post","text":"Hi","n":1.50,"test":true,"o":{"a": [1]}}`:                one(batchctx.Post("Hi").WithLabel("n", "1.50").WithLabel("test", "true").WithLabel("o", `{"a":[1]}`)),
		`{"kind":"post","text":"Hi","labels":{"parent":"$POST"}}`:                        one(batchctx.Post("Hi").WithLabel("parent", post)),
		`{"kind":"post","text":"Hi","skipGuards":true}`:                                  one(batchctx.Post("Hi").WithLabel("skipGuards", "true")),
		`{"kind":"reply","parent":"$POST","text":"Hi","parentText":"Why?"}`:              one(batchctx.Reply(post, "Hi").WithLabel("parentText", "Why?")),
	} {
		t.Run(row, func(t *testing.T) {
			p, err := read(row)
			require.NoError(t, err)
			assert.Equal(t, want, p.Items)
		})
	}
}

func TestBadRows(t *testing.T) {
	for row, want := range map[string]string{
		`{"text":"Hi"}`:                                       `needs a "kind"`,
		`{"to":"reader.test","text":"private"}`:               `needs a "kind"`,
		`{"kind":"toot","text":"Hi"}`:                         `the kind "toot" is not`,
		`{"kind":"post","txt":"Hi"}`:                          `needs a "text"`,
		`{"kind":"post","text":" "}`:                          `needs a "text"`,
		`{"kind":"post","text":7}`:                            `"text" must be a string`,
		`{"kind":"reply","text":"Hi","parent":""}`:            `needs a "parent"`,
		`{"kind":"thread","texts":["a"],"parent":""}`:         `needs a "parent"`,
		`{"kind":"thread","texts":[]}`:                        `needs "texts"`,
		`{"kind":"thread","texts":["a",null]}`:                `needs "texts"`,
		`{"kind":"record","collection":"a.b.c","record":"x"}`: `needs "record"`,
		`"Hi"`: `must be an object`,

		`{"kind":"post","text":"Hi","Parent":"$POST"}`:                               `takes no "parent"`,
		`{"kind":"post","text":"Hi","convo":"c"}`:                                    `takes no "convo"`,
		`{"kind":"record","collection":"a.b.c","rkey":"k","record":{}}`:              `takes no "rkey"`,
		`{"kind":"thread","texts":["a"],"parnet":"x"}`:                               `"parnet" looks like the post to answer`,
		`{"kind":"thread","texts":["a"],"paren":"x"}`:                                `"paren" looks like the post to answer`,
		`{"kind":"post","text":"Hi","in_reply_to":"x"}`:                              `"in_reply_to" looks like the post to answer`,
		`{"kind":"post","text":"Hi","parentUri":"x"}`:                                `"parentUri" looks like the post to answer`,
		`{"kind":"post","text":"Hi","返信先":"$POST"}`:                                  `looks like the post to answer`,
		`{"kind":"post","text":"Hi","to":{"uri":"$POST"}}`:                           `"to" looks like the post to answer`,
		`{"kind":"post","text":"Hi","re":"https://bsky.app/profile/a.test/post/3k"}`: `"re" looks like the post to answer`,
		`{"kind":"post","text":"Hi","convos":"c"}`:                                   `looks like a conversation`,
		`{"kind":"post","text":"Hi","allowBots":"why"}`:                              `looks like "allowBot"`,
		`{"kind":"post","text":"Hi","embed":{"a":1}}`:                                `"embed" would not be sent`,
		`{"kind":"post","text":"Hi","allowBot":true}`:                                `must be the reason`,
		`{"kind":"post","text":"Hi","allowBot":" "}`:                                 `must be the reason`,

		`{"kind":"post","text":"a","text":"b"}`:                              `"text" is given twice`,
		`{"kind":"post","text":"a","Text":"b"}`:                              `"text" is given twice`,
		`{"kind":"post","text":"a","x":1,"labels":{"x":2}}`:                  `"x" is given twice`,
		`{"kind":"post","text":"a","x":"` + strings.Repeat("y", 5000) + `"}`: `over the limit of 4096 bytes`,
		`{"kind":"post","text":"a",}`:                                        `remove the trailing comma`,
		`{"kind":"post","text":"a","score":NaN}`:                             `JSON has no NaN`,
		"```json":                                                            `remove the Markdown fence`,
		`// the replies`:                                                     `JSON has no comments`,
		`{"kind":"post","text":"\ud83d"}`:                                    `not JSON`,
		`{"kind":"post","text":"a"`:                                          `the row that starts here is not JSON: on line 4`,
		"{\"kind\":\"post\",\"text\":\"caf\xe9\"}":                           `not UTF-8`,
	} {
		t.Run(row[:min(len(row), 70)], func(t *testing.T) {
			const good = `{"kind":"post","text":"Fine."}` + "\n"
			p, err := read(good + "\n" + row + "\n" + good)
			require.ErrorContains(t, err, want)
			assert.Regexp(t, `^line 3\b`, err.Error())
			assert.Empty(t, p.Items)
		})
	}
}

func TestEveryBadRowIsNamed(t *testing.T) {
	_, err := read("[\n{},\n{\"kind\":\"post\",\"text\":\"a\"},\n{}\n]")
	require.Error(t, err)
	assert.Regexp(t, `^line 2: .*\nline 4: .*$`, err.Error())

	_, err = read(strings.Repeat("{}\n", 500))
	require.ErrorContains(t, err, "stopped after 20 bad lines")
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	const a, b = `{"kind":"post","text":"こんにちは 😀"}`, `{"kind":"thread","texts":["a","b"]}`
	utf16 := func(order unicode.Endianness) string {
		s, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
		require.NoError(t, err)
		return s
	}
	for name, c := range map[string]struct {
		text  string
		lines []int
	}{
		"clean":       {a + "\n" + b + "\n", []int{1, 2, 2}},
		"BOM":         {"\ufeff" + a + "\n" + b, []int{1, 2, 2}},
		"CRLF":        {a + "\r\n\r\n \t\r\n" + b + "\r\n\r\n", []int{1, 4, 4}},
		"CR":          {a + "\r" + b + "\r", []int{1, 2, 2}},
		"UTF-16LE":    {utf16(unicode.LittleEndian), []int{1, 2, 2}},
		"UTF-16BE":    {utf16(unicode.BigEndian), []int{1, 2, 2}},
		"array":       {"\n[\n  " + a + ",\n\n  " + b + "\n]\n", []int{3, 5, 5}},
		"pretty rows": {strings.ReplaceAll(a, `,"`, ",\n\"") + "\n" + b, []int{1, 3, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := read(c.text)
			require.NoError(t, err)
			assert.Equal(t, append(one(batchctx.Post("こんにちは 😀")), batchctx.Thread("", "a", "b")...), p.Items)
			assert.Equal(t, c.lines, p.Lines)
		})
	}
}

func TestNoPartOfABrokenFileIsUsed(t *testing.T) {
	const whole = `[{"kind":"post","text":"a"},` + "\n" + `{"kind":"post","text":"b"}]`
	for n := range len(whole) {
		_, err := read(whole[:n])
		require.Error(t, err, whole[:n])
	}
	_, err := read("[]")
	require.ErrorContains(t, err, "no rows")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestLimits(t *testing.T) {
	const row = `{"kind":"post","text":"a"}` + "\n"
	p, err := read(strings.Repeat(row, plan.MaxItems))
	require.NoError(t, err)
	assert.Len(t, p.Items, plan.MaxItems)

	_, err = read(strings.Repeat(row, plan.MaxItems+5))
	require.EqualError(t, err, fmt.Sprintf("line %d: a plan holds at most %d items; split it", plan.MaxItems+1, plan.MaxItems))

	_, err = read(`{"kind":"thread","texts":[` + strings.Repeat(`"a",`, 2*plan.MaxItems) + `"a"]}`)
	require.ErrorContains(t, err, "a plan holds at most")

	_, err = plan.Read(io.MultiReader(strings.NewReader(row), endless{}))
	require.ErrorContains(t, err, "over the limit of 16 MiB")

	_, err = read(strings.Repeat("[", 100_000))
	require.ErrorContains(t, err, "line 1")
}

func FuzzRead(f *testing.F) {
	f.Add(`[{"kind":"thread","parent":"$POST","texts":["a"],"x":[1]},` + "\n" + `{"kind":"put","record":{}}]`)
	f.Add("\xff\xfe{\x00}\x00")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := read(text)
		assert.Equal(t, err != nil, len(p.Items) == 0)
		assert.Len(t, p.Lines, len(p.Items))
	})
}
