package guards

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// Debris finds a model's leftovers in a post or message: reasoning tags, a JSON
// or tool-call wrapper, HTML entities, an unfilled template, or no text at all.
// What stands between single backticks is taken as quoted on purpose. By default
// it only observes.
type Debris struct{ _ struct{} }

// Name returns "debris".
func (Debris) Name() string { return "debris" }

var (
	leftovers = []struct {
		pattern      *regexp.Regexp
		what, remedy string
	}{
		{regexp.MustCompile(`(?i)</?(?:think|thinking|thought|reasoning|reflection|scratchpad|answer|response)>|<\|\w+\|>|\[/?INST\]`),
			"a model's tag", "send only the answer"},
		{regexp.MustCompile(`(?i)</?(?:tool_calls?|tool_use|function_calls?|invoke)\b[^<>]{0,80}>|<function=|\[TOOL_CALLS\]`),
			"a tool call", "send only the answer"},
		// An object that was cut off at the length limit is no longer valid JSON.
		{regexp.MustCompile("^\\s*(?:```(?:json)?\\s*)?\\[?\\s*\\{\\s*[\"'][\\w$ -]+[\"']\\s*:"),
			"a JSON wrapper", "send only the text inside it"},
		{regexp.MustCompile(`&(?:amp|lt|gt|quot|apos|nbsp|[lr][sd]quo|[mn]dash|hellip|#\d{2,6}|#[xX][[:xdigit:]]{2,5});`),
			"an HTML entity", "write the character itself"},
		{regexp.MustCompile(`\{\{\s*[\w.]+\s*\}\}|\$\{[\w.]+\}|\{[a-z]{3,}(?:_[a-z]+)*\}|\[(?i:insert|your) [\w ]{2,30}\]|<no value>|%!\w?\(|\[object Object\]`),
			"an unfilled template", "fill it in"},
	}
	quotedCode = regexp.MustCompile("`[^`\n]+`")
)

// Check implements [batchctx.Guard].
func (Debris) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if !operation.HasText(w.Kind) {
			continue
		}
		if finding := debrisIn(w); finding != "" {
			r.Refuse(w.String()+" "+finding, w)
		} else {
			r.Pass(w)
		}
	}
	return r
}

func debrisIn(w batchctx.Write) string {
	if !strings.ContainsFunc(w.Text, func(r rune) bool { return !unicode.IsSpace(r) && !unicode.Is(unicode.Cf, r) }) {
		var record struct {
			Embed jsontext.Value `json:"embed"`
		}
		if json.Unmarshal(w.Record, &record) == nil && record.Embed.Kind() == '{' {
			return ""
		}
		return "is blank and embeds nothing; drop it"
	}
	// Every pattern needs one of these characters, and most texts have none.
	if !strings.ContainsAny(w.Text, "<[{&%") {
		return ""
	}
	text := w.Text
	if !strings.Contains(text, "```") {
		text = quotedCode.ReplaceAllString(text, "code")
	}
	for _, l := range leftovers {
		if found := l.pattern.FindString(text); found != "" {
			return fmt.Sprintf("holds %s, %.40q; %s", l.what, strings.TrimSpace(found), l.remedy)
		}
	}
	return ""
}
