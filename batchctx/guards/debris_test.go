package guards_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestDebrisIsRefusedByDefault(t *testing.T) {
	w := newWorld(t)
	for want, texts := range map[string][]string{
		"a model's tag": {
			"<think>They want tea.</think>Hello", "<mm:think>They said \"hi\", so", "so I should greet them.</think>\nHello", "Hello<|im_end|>",
			"<|channel|>analysis<|message|>The user asks about a template", "Hello<｜end▁of▁sentence｜>", "<answer>Nine.", "[INST] Hi", "Hi <think> they want tea </think> Hello", "[[reply_to_current]] Hi",
		},
		"a tool call": {`<tool_call>{"name": "post"}`, `{"name": "post", "arguments": {"text": "Hi"}}`, `One moment. <invoke name="search">`, `Here you go: {"tool": "post", "arguments": {}}`},
		"send only the text inside it": {
			`{"reply": "Hello"}`, `{"text": "See [1] for the rest and th`, "```json\n{\"reply\": \"cut off at the li", "```json\n{\"text\": \"Hello\"}\n```", `[{'post': 'We open at nine'}]`,
		},
		"send nothing": {
			"NO_REPLY", "**NO_REPLY**", "`NO_REPLY`", `"NO_REPLY"`, "HEARTBEAT_OK\n", "Nothing here needs an answer. NO_REPLY", "All quiet, so HEARTBEAT_OK.",
			"NO_REPLY\nThat was spam.", "[agent finished with no text]", "[SILENT]", "(no response)", "undefined", "<nil>", `{"action": "NO_REPLY"}`,
			"ＮＯ＿ＲＥＰＬＹ", "NO_REPLY\u200b", "\ufeffNO_\u200dREPLY", "Nothing to add.\u3000ＮＯ＿ＲＥＰＬＹ\u2060", "［SILENT］", "undefined\u200b",
		},
		"drop it": {
			`Error code: 529 - {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`, "LLM request failed: 429 quota exceeded",
			`{"error": {"message": "Rate limit reached"}}`, "⚠️ API Error: 500", "openai.RateLimitError: slow down", "Error: 429 Too Many Requests",
			`POST "https://model.test/v1/messages": 529  {"type":"error"}`, `drafting: Post "https://model.test/v1?alt=sse": context deadline exceeded`,
			"error, status code: 429, status: 429 Too Many Requests, message: No quota", "googleapi: Error 429: Resource has been exhausted",
			"Error 503, Message: The model is overloaded., Status: UNAVAILABLE, Details: []",
			`Error code: 401 - {'error': {'message': 'Did you set a key?'}}`, "Traceback (most recent call last):\n  File \"bot.py\", line 3",
		},
		"a local file":      {"MEDIA:/home/shop/invoice.pdf", "Here it is.\nMEDIA: ~/invoice.pdf", "See sandbox:/mnt/data/menu.pdf"},
		"citation mark":     {"We open at nine.【4:0†source】"},
		"garbled":           {"Itâ€™s our cafÃ©", "Our cafÃ© is open", "Fresh ðŸ˜€", "Only Â£4", "Hello \ufffd\ufffd\ufffd", "ÐŸÑ€Ð¸Ð²ÐµÑ‚", "ã“ã‚“ã«ã¡ã¯"},
		"unfilled template": {"Dear {{name}}", `"Dear {{ customer.name }}, thanks"`, "Hi {first_name}!", "Dear {{name}}, your template is ready", "See {{title}} at https://a.test/?a=b", "Hi ${user}", "Hi %!s(MISSING)", "Best,\n[Your name]", "New: [object Object]"},
		"is blank":          {" \u200b\n", ""},
	} {
		for _, text := range texts {
			assert.Contains(t, w.refuses("debris", post(text, nil)).Message, want, text)
		}
	}
}

func TestCodeAndQuotationsAreNotDebris(t *testing.T) {
	w := newWorld(t)
	var items []batchctx.Item
	for _, text := range []string{
		"Tea & cake, R&D; 1 < 2 > 0 <3", "I think {so}. [sic] 100%!", "Write `<think>` or `{{name}}` there.", "🎉", "None",
		"My config:\n```\nimports = [ ${modulesPath} ];\n```", "```\n${modulesPath}\n```", "Set `A` in config.{env}` and {env}` too",
		"Can't wait for [insert favorite feature] to ship", `She wrote {"a": 1} on the board.`, `{"a": 1} is valid, and so is an empty one.`,
		"```json\n{\"port\": 8080}\n```", `The email began "Dear {{name}}" again`, "The shop wrote “Itâ€™s open”, poor thing", "> Dear {{name}}\nNo thanks",
		"The <think> tag is where it reasons.", "It wraps that in <think></think> tags.", "Use {{name}} in a template.", "GET /users/{user_id}/posts",
		"Write to NO_REPLY@example.com", "My bot says NO_REPLY when it has nothing to add.", `It only ever says 'NO_REPLY'.`,
		"Error 404: motivation not found", "I keep getting Error code: 529 - overloaded", "API Error: 500, is anyone else seeing this?",
		"MEDIA: please write to the press office", "SÃO PAULO, AMANHÃ… Âme, déjà…”", "{{{hugs}}}", "Ugh. {{hugs}}",
		"TIL ${HOME} is not expanded there", "In Svelte it's {name}, in Go it's {{.Name}}", "Got an email addressed to {first_name} today",
		"It reasons between <think> and </think>, which is neat", "It just output <|endoftext|> mid sentence", "error: [object Object] is a classic",
		"API Error: 529 all morning. Guess I'll go outside", "(no comment)",
		`Post "https://model.test/v1": EOF and I am going to bed`, `Post "https://blog.test/tea": worth a read`, "googleapi: Error 429, again?",
		"ボットが「ＮＯ＿ＲＥＰＬＹ」と言った！", "＜think＞って何？", "ã…ã…ã… a minha irmã”",
	} {
		items = append(items, batchctx.Post(text))
	}
	w.sends(items...)
	w.sends(post("", object{"embed": object{"$type": "app.bsky.embed.record", "record": ref(w.reader.Post("Quoted."))}}))
}

func TestDebrisOutsideTheText(t *testing.T) {
	w := newWorld(t)
	for want, item := range map[string]batchctx.Item{
		"garbled characters in its card's title": batchctx.Post("Menu").WithCard("https://a.test", "Itâ€™s our cafÃ©", ""),
		"as UTF-8":                               batchctx.Post("Menu").WithCard("https://a.test", "Menu", "Our cafÃ©"),
		`say nothing, "ＮＯ＿ＲＥＰＬＹ"`:                batchctx.Post("I have read the whole thread and have nothing to add.\u3000ＮＯ＿ＲＥＰＬＹ"),
		"in its card's description":              batchctx.Post("Menu").WithCard("https://a.test", "Menu", "{{description}}"),
		"in its alt text for image 2":            batchctx.Post("Rye").WithImage(dot(t, 1), "A loaf").WithImage(dot(t, 2), "<think>A loaf?"),
		"in its video's alt text":                post("Rye", video("LLM request failed: 429")),
		"in its description":                     batchctx.Put(profiles, "self", object{"description": "Hello from {{shop}}"}),
		"a model's way to say nothing":           batchctx.Message(w.convo(w.reader), "NO_REPLY"),
	} {
		assert.Contains(t, w.refuses("debris", item).Message, want)
	}
}

func TestDebrisIsMarkedForTheOwner(t *testing.T) {
	const text = "Café: “open”. Dear {{name}}, hello"
	v := newWorld(t).refuses("debris", batchctx.Post(text))
	require.Len(t, v.Marks, 1)
	assert.Equal(t, "{{name}}", text[v.Marks[0].Start:v.Marks[0].End])
	assert.Contains(t, v.ForOwner().String(), "It holds an unfilled template, “{{name}}”.")
}

func TestSlips(t *testing.T) {
	const link = "https://a.test/a/long/pa"
	slips := map[string]batchctx.Item{
		"a model's preamble":        batchctx.Post("Sure! Here's your post:\n\nFresh bread."),
		"a model's refusal":         batchctx.Post("I'm sorry, but I can't help with that request."),
		`escape sequence, "\\n\\n"`: batchctx.Post(`Open.\n\nCome in.`),
		`"\\u00e9"`:                 batchctx.Post(`Caf\u00e9`),
		"an HTML tag":               batchctx.Post("<b>Open</b>"),
		"Markdown":                  batchctx.Post("See the [menu](https://a.test/menu)"),
		"an HTML entity":            batchctx.Post("Tea &amp; cake"),
		"an unfilled template":      batchctx.Post("Try [insert favorite feature] today"),
		"with no facet":             post("See "+link, nil),
		"seems to be cut short":     post("a.test/...", facet(0, 10, "link", "uri", link+"...")),
		`/pa", which seems to be`:   batchctx.Post("See " + link + "..."),
		"about 7 hours ago":         post("Hi.", object{"createdAt": start.Add(-7 * time.Hour).Format(time.RFC3339)}),
	}
	strict := newWorld(t, guardedxrpc.WithGuard(guards.Slip{}))
	byDefault := newWorld(t)
	for want, item := range slips {
		assert.Contains(t, strict.refuses("slip", item).Message, want)
		byDefault.sends(item)
	}
	assert.Equal(t, len(slips), byDefault.coverage("slip").Flagged)

	strict.sends(
		batchctx.Post("Write `&amp;` or `<b>` there. C:\\new is a folder."),
		batchctx.Post("Here's the thing: I can't help myself. "+link),
		post("An import.", object{"createdAt": start.AddDate(-1, 0, 0).Format(time.RFC3339)}),
	)
}

func TestADraftThatWaitedHasNoWrongTimeZone(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Slip{}))
	send := w.sealed(post("Hi.", nil))
	w.wait(59 * time.Minute)
	require.NoError(t, send())
}

func TestTheSameLinkWithACorrectedText(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.SameLink{}))
	article := func(text, link string) batchctx.Item { return batchctx.Post(text).WithCard(link, "News", "") }
	w.sends(article("Bakery opens a secnod shop", "https://a.test/1"))
	v := w.refuses("same link", article("Bakery opens a second shop", "https://a.test/1"))
	assert.Contains(t, v.Message, w.agent.Posts()[0].URI)

	w.sends(article("Bakery opens a second shop", "https://a.test/2"))
	w.sends(article("Our favourite story this week", "https://a.test/1"))
}
