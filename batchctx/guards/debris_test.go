package guards_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestDebris(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Debris{}))
	for text, want := range map[string]string{
		"<think>They want tea.</think>Hello":       `"<think>"`,
		"Hello<|im_end|>":                          "a model's tag",
		`{"reply": "Hello"}`:                       "JSON wrapper",
		"```json\n{\"reply\": \"cut off at the li": "JSON wrapper",
		`<tool_call>{"name": "post"}`:              "a tool call",
		"Tea &amp; cake":                           `"&amp;"`,
		"It&#39;s here":                            "HTML entity",
		"Hi {{name}}":                              `"{{name}}"`,
		"Hi {first_name}, from [Your name]":        "unfilled template",
		"Hi %!s(MISSING)":                          "unfilled template",
		" \u200b\n":                                "is blank",
		"":                                         "is blank",
	} {
		assert.Contains(t, w.refuses("debris", post(text, nil)).Message, want, text)
	}
	for _, text := range []string{
		"Tea & cake, R&D; 1 < 2 > 0 <3", "I think {so}. [sic] 100%!", "Write `&amp;` or `{{name}}` in a template.",
		"https://example.com/?a=1&copy=2", `She wrote {"a": 1} on the board.`, "🎉",
	} {
		w.sends(batchctx.Post(text))
	}
	w.sends(post("", object{"embed": object{"$type": "app.bsky.embed.record", "record": ref(w.reader.Post("Quoted."))}}))
}

func TestDebrisOnlyObservesByDefault(t *testing.T) {
	w := newWorld(t)
	w.sends(batchctx.Post("Hi {{name}}"))
	assert.Equal(t, 1, w.coverage("debris").Flagged)
}
