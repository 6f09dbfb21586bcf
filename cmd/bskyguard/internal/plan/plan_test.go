package plan_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
)

const post = "at://did:plc:reader/app.bsky.feed.post/3kpost"

func read(text string) (plan.Plan, error) {
	return plan.Read(strings.NewReader(strings.ReplaceAll(text, "$POST", post)), "", nil)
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
		`{"kind":"post","text":"Hi","labels":{"n":1.50,"test":true,"o":{"a": [1]}}}`:     one(batchctx.Post("Hi").WithLabel("n", "1.50").WithLabel("test", "true").WithLabel("o", `{"a":[1]}`)),
		`{"kind":"post","text":"Hi","labels":{"parent":"$POST"}}`:                        one(batchctx.Post("Hi").WithLabel("parent", post)),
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
		`{"kind":"post","txt":"Hi"}`:                          `takes no "txt"`,
		`{"kind":"post","text":" "}`:                          `needs a "text"`,
		`{"kind":"post","text":7}`:                            `"text" must be a string`,
		`{"kind":"reply","text":"Hi","parent":""}`:            `"parent" is empty; give the post to answer`,
		`{"kind":"thread","texts":["a"],"parent":""}`:         `"parent" is empty`,
		`{"kind":"thread","texts":[]}`:                        `"texts" is empty`,
		`{"kind":"thread","texts":["a",null]}`:                `part 2 of "texts": it must be a string, or`,
		`{"kind":"record","collection":"a.b.c","record":"x"}`: `"record" must be an object`,
		`"Hi"`: `must be an object`,

		`{"kind":"post","text":"Hi","Parent":"$POST"}`:                      `takes no "Parent"`,
		`{"kind":"post","text":"Hi","convo":"c"}`:                           `takes no "convo"`,
		`{"kind":"record","collection":"a.b.c","rkey":"k","record":{}}`:     `takes no "rkey"`,
		`{"kind":"thread","texts":["a"],"parnet":"x"}`:                      `takes no "parnet"; it takes texts, parent`,
		`{"kind":"post","text":"Hi","返信先":"$POST"}`:                         `takes no "返信先"`,
		`{"kind":"message","convo":"c","text":"Hi","record":{"text":"Hi"}}`: `takes no "text"`,
		`{"kind":"post","text":"Hi","allowBot":true}`:                       `must be the reason`,
		`{"kind":"post","text":"Hi","allowBot":" "}`:                        `"allowBot" is empty`,
		`{"kind":"post","quote":" "}`:                                       `"quote" is empty`,

		`{"kind":"post","text":"a","text":"b"}`:                                         `"text" is given twice`,
		`{"kind":"post","text":"a","Text":"b"}`:                                         `"text" is given twice`,
		`{"kind":"post","text":"a","labels":{"x":1,"x":2}}`:                             `"x" is given twice`,
		`{"kind":"post","text":"a","labels":{"x":"` + strings.Repeat("y", 5000) + `"}}`: `each of 4096 bytes`,
		`{"kind":"record","collection":"a.b.c","record":{"a":1,"a":2}}`:                 `given twice`,
		"{\"kind\":\u00a0\"post\"}":                                                     `a no-break space (U+00A0)`,
		`{"kind":“post”}`:                                                               `straight quotes`,
		`{"kind":"post","text":"a",}`:                                                   `remove the trailing comma`,
		`{"kind":"post","text":"a"},`:                                                   `remove the trailing comma`,
		`{"kind":"post","text":"a","score":NaN}`:                                        `JSON has no NaN`,
		"```json":                                                                       `remove the Markdown fence`,
		`// the replies`:                                                                `JSON has no comments`,
		`{"kind":"post","text":"\ud83d"}`:                                               `not JSON`,
		`{"kind":"post","text":"a"`:                                                     `the row that starts here is not JSON: on line 4`,
		"{\"kind\":\"post\",\"text\":\"caf\xe9\"}":                                      `not UTF-8`,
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

func TestAnUnknownFieldIsRefusedWhateverItHolds(t *testing.T) {
	for _, name := range []string{"scheduledAt", "threadgate", "requireApproval", "skipGuards", "reviewerMode"} {
		for _, value := range []string{`"2027-01-01T09:00:00Z"`, "true", "false", "[]", `""`} {
			_, err := read(`{"kind":"post","text":"Hi","` + name + `":` + value + `}`)
			require.ErrorContains(t, err, `takes no "`+name+`"`)
			assert.ErrorContains(t, err, `Labels go under "labels"`)
		}
	}
}

func TestTimeAskAndReplies(t *testing.T) {
	nine, hi := time.Date(2027, 7, 1, 7, 0, 0, 0, time.UTC), batchctx.Post("Hi")
	thread := batchctx.Thread("", "a", "b")
	for row, want := range map[string][]batchctx.Item{
		`{"kind":"post","text":"Hi","send_at":"2027-07-01T07:00:00Z"}`:    one(hi.SendAt(nine)),
		`{"kind":"post","text":"Hi","sendAt":"2027-07-01 09:00"}`:         one(hi.SendAt(nine)),
		`{"kind":"post","text":"Hi","sendAt":null,"ask":false}`:           one(hi),
		`{"kind":"message","convo":"c","text":"Hi","ask":"not sure"}`:     one(batchctx.Message("c", "Hi").Ask("not sure")),
		`{"kind":"post","text":"Hi","replies":"Nobody"}`:                  one(hi.WithReplies()),
		`{"kind":"post","text":"Hi","replies":["mentioned","Followers"]}`: one(hi.WithReplies(batchctx.Mentioned, batchctx.Followers)),
		`{"kind":"thread","texts":["a","b"],"replies":"following","sendAt":"2027-07-01T09:00:00+02:00"}`: {
			thread[0].WithReplies(batchctx.Following).SendAt(nine), thread[1].SendAt(nine),
		},
	} {
		p, err := plan.Read(strings.NewReader(row), "", time.FixedZone("", 2*60*60))
		require.NoError(t, err, row)
		assert.Equal(t, want, p.Items, row)
	}
	for field, want := range map[string]string{
		`"sendAt":"2027-07-01T09:00:00"`:   "has no zone, and the policy has no timezone",
		`"sendAt":"tomorrow"`:              "is not a date and a time",
		`"sendAt":1814425200`:              `must be a date and a time, such as`,
		`"sendAt":""`:                      `leave it out to send at once`,
		`"sendAt":"0001-01-01T00:00:00Z"`:  "in the year 1",
		`"ask":true`:                       "must be the reason",
		`"replies":[]`:                     `give "nobody"`,
		`"replies":false`:                  `give "nobody"`,
		`"replies":["nobody","followers"]`: `"replies" must be "nobody"`,
	} {
		_, err := read(`{"kind":"post","text":"Hi",` + field + `}`)
		assert.ErrorContains(t, err, want, field)
	}

	p, err := read(`{"kind":"post","text":"a","replies":"nobody"}` + "\n" + `{"kind":"post","text":"b"}`)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2, 1}, p.LinesInBatch(3))
	assert.Equal(t, []int{0, 1, 2, 1}, p.LinesInBatch(4))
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
	_, err := read(strings.TrimSuffix(whole, "]") + "\n")
	require.EqualError(t, err, "line 2: the file ends before this row, or the array, is closed")
	_, err = read("[]")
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
	require.EqualError(t, err, fmt.Sprintf("line %d: a plan holds at most %d items and 500000 values; split it", plan.MaxItems+1, plan.MaxItems))

	_, err = read(`{"kind":"thread","texts":[` + strings.Repeat(`"a",`, 2*plan.MaxItems) + `"a"]}`)
	require.ErrorContains(t, err, "at most 200")

	fields := func(n int) string {
		var all strings.Builder
		for i := range n {
			fmt.Fprintf(&all, `"l%d":1,`, i)
		}
		return all.String()
	}
	_, err = read(`{"kind":"post","text":"a","labels":{` + fields(32) + `"z":1}}`)
	require.ErrorContains(t, err, "line 1: a row has at most 32 labels")
	_, err = read(`{"kind":"post","text":"a","labels":{` + strings.Repeat(`"a":1,`, plan.MaxValues) + `"z":1}}`)
	require.ErrorIs(t, err, plan.ErrTooLarge)
	_, err = read(`{"kind":"post",` + fields(64) + `"text":"a"}`)
	require.ErrorContains(t, err, "at most 64 fields")

	_, err = plan.FromRows(make([]jsontext.Value, plan.MaxItems+1), nil)
	require.ErrorIs(t, err, plan.ErrTooLarge)

	_, err = plan.Read(io.MultiReader(strings.NewReader(row), endless{}), "", nil)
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
