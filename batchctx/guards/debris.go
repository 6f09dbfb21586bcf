package guards

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/width"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lazy"
	"github.com/bskyguard/bskyguard/internal/lexicon"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// Debris refuses what no author means to publish, in a text, a card, an alt text or
// a profile: a model's reasoning or tool call, a JSON wrapper, a word that means
// "send nothing", a provider's error, an unfilled template, a local file's path,
// garbled characters, or no text at all. Code and quotations pass. [Slip] finds what
// is only likely to be a mistake.
type Debris struct{ _ struct{} }

// Name returns "debris".
func (Debris) Name() string { return "debris" }

// Check implements [batchctx.Guard].
func (Debris) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		shown := passagesOf(w)
		if len(shown) == 0 {
			continue
		}
		found := firstLeftover(w, shown, debrisIn)
		if found == nil && showsNothing(w) {
			found = finding(w.String()+" is blank and embeds nothing; drop it", "It has no visible text, and nothing else to show.")
		}
		judge(&r, w, nil, found)
	}
	return r
}

// showsNothing leaves a blank item to the well-formed guard.
func showsNothing(w batchctx.Write) bool {
	visible := func(r rune) bool { return !unicode.IsSpace(r) && !unicode.Is(unicode.Cf, r) }
	if !operation.HasText(w.Kind) || isBlankItem(w) || strings.ContainsFunc(w.Text, visible) {
		return false
	}
	var record struct {
		Embed jsontext.Value `json:"embed"`
	}
	return json.Unmarshal(w.Record, &record) != nil || record.Embed.Kind() != '{'
}

// The kinds of debris.
var (
	silence       = leftover{"a model's way to say nothing", "send nothing"}
	providerError = leftover{"an error message", "drop it"}
	wrapper       = leftover{"a JSON wrapper", "send only the text inside it"}
	toolCall      = leftover{"a tool call", "send only the answer"}
	modelTag      = leftover{"a model's tag", "send only the answer"}
	citation      = leftover{"a model's citation mark", "take it out"}
	localFile     = leftover{"the path of a local file", "attach the file, or take the path out"}
	template      = leftover{"an unfilled template", "fill it in"}
	garbled       = leftover{"garbled characters", "read the source as UTF-8, and write it again"}
)

// The parts of the patterns.
const (
	silenceWords  = `NO_REPLY|NO_RESPONSE|NO_POST|NO_OUTPUT|HEARTBEAT_OK|SILENT_REPLY|REPLY_SKIP|ANNOUNCE_SKIP`
	reasoningTags = `(?:\w+:)?(?:think|thinking|thought|reasoning|reflection|scratchpad|analysis|final|answer|response|output)`
	toolTags      = `(?:\w+:)?(?:tool_calls?|tool_use|tool_code|tool_result|tool_response|function_calls?|function_results?|invoke)`
	fieldNames    = `name|user|username|handle|author|customer|title|link|url|date|time|text|content|topic|product|price|city|summary`
	// A later byte of a UTF-8 character, read as Latin-1 or Windows-1252.
	misreadByte = `[\x{80}-\x{bf}€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]`
)

// wholeDebris is looked for in the text as it is, since each is all of a text or
// one end of it.
var wholeDebris = []pattern{
	silence.matching("_", `(?i)^[\s\pP\x60]*(`+silenceWords+`)[\s\pP\x60]*$`),
	silence.matching("[ ( <", `(?i)^\W*?([\[(<](?:silent|skip|empty(?: response| message)?|no[ _](?:reply|response|output|content|text)(?: needed| required| generated)?|(?:the )?(?:agent|assistant|model) [^\])>]{0,40}(?:no|empty|without) [\w ]{4,20})[\])>])\W*$`),
	silence.matching("", `^\s*(undefined|null|<nil>|\[object Object\])\s*$`),
	providerError.matching("{", `^\W*((?:[\w.]*(?:Error|error)[\w ]{0,8}:? ){0,2}(?:\d{3} (?:- )?)?\[?\{\s*["'](?:error["']\s*:|type["']\s*:\s*["']error))`),
	toolCall.matching("{", `(\{\s*"(?:tool|name)"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters|args)"\s*:)[^\x60]*\}\s*$`),
}

// errorDebris is looked for at the start of a text, unless someone comments on it.
var errorDebris = []pattern{
	providerError.matching("rror Exception failed rejected timed", `^\W*(?:Error: )?((?:LLM|API|Model|Agent|Provider) (?:request|call|run) (?:failed|rejected|timed out)[\w ]{0,20}:|Agent failed before reply:|(?:LLM|API) [Ee]rror:|Error code: \d{3} -|(?:openai|anthropic|litellm|google|groq|httpx|requests)\.[\w.]*(?:Error|Exception):)`),
	providerError.matching("rror RROR", `(?i)^\W*(error:? (?:code:? )?(?:40[0-3]|429|5\d\d)\b.{0,40}(?:quota|rate.limit|overloaded|too many requests|api.key|internal server error|service unavailable))`),
	// As Go's HTTP client and the providers' libraries for Go word theirs.
	providerError.matching("://", `^\W*(?:[\w ]{1,30}: ){0,3}((?:POST|GET|Post|Get) "https?://[^"\s]+": )(?:[45]\d\d\b|context |dial tcp|read tcp|net/http|tls:|(?:unexpected )?EOF)`),
	providerError.matching("rror", `^\W*(?:[\w ]{1,30}: ){0,3}(error, status code: [45]\d\d,|googleapi: Error [45]\d\d\b|Error [45]\d\d, Message:)`),
	providerError.matching("(", `^(Traceback \(most recent call last\):)\s+File "`),
}

// proseDebris is looked for outside code and quotations.
var proseDebris = []pattern{
	silence.matching("_", `(?:^|[\n.!?:)…—]|\pS)[\s*_]*(`+silenceWords+`)[\s*_.!]*$|^[\s*_]*(?:`+silenceWords+`)[*_]*(?:\n|[.:] | [-–—(])|\s(?:`+silenceWords+`)[\s*_.]*$`),
	modelTag.matching("<", `(?i)^\s*<`+reasoningTags+`>|</`+reasoningTags+`>|<(?:\w+:)?think(?:ing)?>|<[|｜][\w▁]+[|｜]?>|<(?:start|end)_of_turn>|<<SYS>>`),
	modelTag.matching("[ ◁", `\[/?(?:INST|THINK)\]|◁/?think▷|\[\[reply_to[_:][^\]]*\]\]`),
	modelTag.matching("assistantfinal", `^analysis[A-Z].*assistantfinal|^assistantfinal`),
	toolCall.matching("< [", `(?i)</?`+toolTags+`\b[^<>]{0,80}>|<function=|\[/?TOOL_(?:CALLS?|REQUEST)\]`),
	citation.matching("【 [ \ue200", `【\d+(?::\d+)?†[^】]*】|:contentReference\[oaicite:\d+\]|\x{e200}cite\x{e202}`),
	localFile.matching("MEDIA: sandbox:", `(?:^|\s)(MEDIA: ?(?:/\w|~/|\.\.?/|file:|[A-Z]:\\)\S*|MEDIA:https?://\S*)|sandbox:/mnt/\S*`),
	template.matching("{", `(?i)^\W*(?:dear|hi|hello|hey|thanks),? (\$?\{\{? ?[\w.]+ ?\}\}?)`),
	garbled.matching("â ð Ã Å Ä Â", `â[€\x{80}]`+misreadByte+`?|ð[Ÿ\x{9f}]`+misreadByte+`*|\p{Ll}[ÃÅÄÂ]`+misreadByte+`|Ã[\x{a1}-\x{aa}\x{ac}-\x{ba}\x{bc}]\p{Ll}|Â[£©®°]`),
	garbled.matching("Ð Ñ Î Ï Ø Ù × à ã ä å æ ç è é ê ë ì í \ufffd", `(?:[Î-Ù]`+misreadByte+`){3,}|(?:[à-í]`+misreadByte+`{2}){2,}|\x{fffd}{2,}`),
	// Of two kana, one may have lost its middle byte, which Windows-1252 lacks.
	garbled.matching("ã", `ã`+misreadByte+`ã[‚ƒ]`+misreadByte+`|ã[‚ƒ]`+misreadByte+`ã`+misreadByte),
}

// templateDebris is looked for outside code and quotations, unless the text is about code.
var templateDebris = []pattern{
	template.matching("{", `(?:^|[^{\w/=.:-])(\$?\{\{\s*[$.]?[A-Za-z_][\w.]*\s*\}\}|\$\{[A-Z_]*[a-z][\w.]*\}|\{(?:[a-z]+(?:_[a-z]+)+|`+fieldNames+`)\})(?:$|[^}/\x60])`),
	template.matching("[", `(?i)(?:^\W*(?:dear|hi|hello|hey)|\n\W*|(?:regards|sincerely|best|thanks),|from)\s*(\[(?:your|insert|customer|recipient|company)(?:'s)? (?:\w+ )?name(?: here)?\])|\[insert (?:link|url)(?: here)?\]`),
	template.matching("< %", `<no value>|%!\w?\((?:MISSING|EXTRA|BADINDEX|NOVERB|\w+=|<nil>)[^)]*\)`),
	template.matching("[", `(?m)(?:: |^)(\[object Object\])(?:$|\W\W| http)|\[object Object\],\[object Object\]`),
}

var (
	jsonStart   = lazy.Regexp(`^\s*(?:\x60{3}(?:json)?\s*)?(\[?\s*\{\s*["']([\w$ -]+)["']\s*:)`)
	wrapperKeys = lazy.Regexp(`(?i)["'](?:text|reply|post|content|message|response|answer|output|action|tool|arguments|parameters)["']\s*:`)
	callKeys    = lazy.Regexp(`["'](?:tool|tool_calls|function_call|arguments|parameters|action_input)["']\s*:`)
	silentValue = lazy.Regexp(`:\s*["'](?:` + silenceWords + `)["']`)
	proseAtEnd  = lazy.Regexp(`(?:\}\]?|\x60)\s+[^"'{}\[\]\x60]*\pL[^"{}\[\]\x60]*$`)

	personal = lazy.Regexp(`\?\B|\b(?:I|[Mm]y|me|lol)\b`)
	// reported comes before a template that the text tells of.
	reported = lazy.Regexp(`(?i)\b(?:wrote|writes?|typed?|says?|said|returns?|prints?|addressed to|calls? me|called me) $`)
	// aboutCode are words and signs with which a template is more likely the subject than a mistake.
	aboutCode = lazy.Regexp(`(?i)\b(?:templates?|templating|variables?|placeholders?|syntax|interpolat\w+|mail merge|bash|yaml|javascript|typescript|jinja|handlebars|mustache|vue|angular|svelte|react|github|api|regex|wikipedia)\b|\x60|=>|\(\)|\s[\w-]+ ?= ?\S`)
)

func debrisIn(text string) (match, bool) {
	seen := strings.Map(undisguised, text)
	if m, ok := debrisAsWritten(text); ok || seen == text {
		return m, ok
	}
	// A tag or a template in full width is how people write about one, but nobody means
	// a way to say nothing, however it is spelt.
	m, ok := debrisAsWritten(seen)
	return match{silence, writtenOffset(text, m.start), writtenOffset(text, m.end)}, ok && m.leftover == silence
}

// writtenOffset returns the place in text of an offset in its undisguised form.
func writtenOffset(text string, offset int) int {
	for i, r := range text {
		if offset <= 0 {
			return i
		}
		offset -= max(0, utf8.RuneLen(undisguised(r)))
	}
	return len(text)
}

// undisguised returns the narrow form of a full-width r, and -1 for an invisible one.
func undisguised(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
	case unicode.In(r, unicode.Cf, unicode.Variation_Selector):
		return -1
	case width.LookupRune(r).Kind() == width.EastAsianFullwidth:
		return width.LookupRune(r).Narrow()
	}
	return r
}

func debrisAsWritten(text string) (match, bool) {
	if m, ok := firstMatch(wholeDebris, text); ok {
		return m, true
	}
	if m, ok := firstMatch(errorDebris, text); ok && !personal().MatchString(text) {
		return m, true
	}
	if m, ok := wrapperIn(text); ok {
		return m, true
	}
	if m, ok := firstMatchInProse(proseDebris, text); ok {
		return m, true
	}
	m, ok := firstMatchInProse(templateDebris, text)
	return m, ok && !isMeantTemplate(text, m)
}

// isMeantTemplate reports whether what looks like a template is the text's subject,
// or is the hug that people draw with braces.
func isMeantTemplate(text string, m match) bool {
	before, after := text[:m.start], text[m.end:]
	isHug := strings.HasPrefix(strings.ToLower(text[m.start:m.end]), "{{hug")
	return isHug || reported().MatchString(before) || aboutCode().MatchString(before+" "+after)
}

// wrapperIn finds a text that is a JSON object and nothing else. It does not parse
// it, since one that was cut off at the length limit is no longer valid.
func wrapperIn(text string) (match, bool) {
	if !strings.Contains(text, "{") {
		return match{}, false
	}
	at := jsonStart().FindStringSubmatchIndex(text)
	if at == nil || proseAtEnd().MatchString(text) {
		return match{}, false
	}
	fenced := strings.Contains(text[:at[2]], "`")
	switch {
	case silentValue().MatchString(text):
		return match{silence, at[2], at[3]}, true
	case callKeys().MatchString(text):
		return match{toolCall, at[2], at[3]}, true
	}
	return match{wrapper, at[2], at[3]}, !fenced || wrapperKeys().MatchString(text)
}

// A leftover is a kind of thing that [Debris] or [Slip] finds in a text.
type leftover struct {
	what   string // completes "it holds"
	remedy string // for the model
}

// A pattern is one form of a leftover. If its first group takes part in a match,
// that is the leftover, and the rest is only its surroundings.
type pattern struct {
	leftover
	signs []string // a match holds one of them; none means that any text may match
	expr  func() *regexp.Regexp
}

// matching returns a pattern of l. signs is a list with spaces between, which spares
// most texts the search.
func (l leftover) matching(signs, expr string) pattern {
	return pattern{l, strings.Fields(signs), lazy.Regexp(expr)}
}

func (p pattern) mayMatch(text string) bool {
	return len(p.signs) == 0 || slices.ContainsFunc(p.signs, func(sign string) bool { return strings.Contains(text, sign) })
}

// A match is a leftover at the bytes [start, end) of a text.
type match struct {
	leftover
	start, end int
}

// namingWord follows a thing that the text talks about: "the <think> tag".
var namingWord = lazy.Regexp(`(?i)^(?:\s*(?:and|or|/|\.\.\.|…)?\s*</?[\w:]+>)?[ -](?:tags?|tokens?|blocks?|elements?|markers?|sections?|entit(?:y|ies))\b`)

// restOfSentence follows a tag that is used as a word. One that leaked is at an edge
// of the text, or touches what it encloses.
var restOfSentence = lazy.Regexp(`^,? \p{Ll}`)

// isNoText reports whether l stands in place of a text, so that nothing is left without it.
func (l leftover) isNoText() bool { return l == silence || l == providerError || l == declining }

// isOnlyNamed reports whether a text talks about the l between before and after.
func (l leftover) isOnlyNamed(before, after string) bool {
	isWord := l == modelTag && strings.HasSuffix(before, " ") && restOfSentence().MatchString(after)
	return isWord || namingWord().MatchString(after)
}

// firstMatch returns the first match of the first pattern that has one, apart from
// those that the text only names.
func firstMatch(patterns []pattern, text string) (match, bool) {
	for _, p := range patterns {
		if !p.mayMatch(text) {
			continue
		}
		for _, at := range p.expr().FindAllStringSubmatchIndex(text, -1) {
			if len(at) > 2 && at[2] >= 0 {
				at = at[2:]
			}
			if !p.isOnlyNamed(text[:at[0]], text[at[1]:]) {
				return match{p.leftover, at[0], at[1]}, true
			}
		}
	}
	return match{}, false
}

// firstMatchInProse is [firstMatch] outside code and quotations.
func firstMatchInProse(patterns []pattern, text string) (match, bool) {
	if _, ok := firstMatch(patterns, text); !ok {
		return match{}, false // Most texts end here, before the search for quotations.
	}
	return firstMatch(patterns, withoutQuotations(text))
}

var (
	code = lazy.Regexp("(?s)```.*?(?:```|$)|`[^`\n]+`")
	// A quotation opens at the start of a word, which an apostrophe does not.
	quotation = lazy.Regexp(`(?m)(?:^|[\s(:])(?:["“„«][^"“”«»]+["”“»]|['‘][^'‘’\n]+['’]\B)|「[^」]+」|^>.+`)
)

// withoutQuotations returns text with code and quotations overwritten, byte for
// byte. Quotation marks around all of a text quote nothing: models add them.
func withoutQuotations(text string) string {
	overwrite := func(s string) string { return strings.Repeat("~", len(s)) }
	text = code().ReplaceAllStringFunc(text, overwrite)
	return quotation().ReplaceAllStringFunc(text, func(quoted string) string {
		if strings.TrimSpace(quoted) == strings.TrimSpace(text) && quoted[0] != '>' {
			return quoted
		}
		return overwrite(quoted)
	})
}

// A passage is a piece of writing that a write shows to its readers.
type passage struct {
	place string // such as "card's title", or "" for the text itself
	text  string
}

// These bound the search in a record that is far over the platform's limits.
const (
	maxPassage = 20_000 // bytes
	maxImages  = 20
)

func passagesOf(w batchctx.Write) []passage {
	if w.Kind == batchctx.KindRecord && lexicon.Knows(w.Collection) {
		return describedBy(w.Record)
	}
	if !operation.HasText(w.Kind) {
		return nil
	}
	all := []passage{{"", w.Text}, {"card's title", w.Card.Title}, {"card's description", w.Card.Description}, {"video's alt text", w.Video.Alt}}
	for i, image := range w.Images[:min(len(w.Images), maxImages)] {
		all = append(all, passage{fmt.Sprint("alt text for image ", i+1), image.Alt})
	}
	return all
}

// describedBy returns the name and description of a profile, a list or a feed.
func describedBy(record []byte) []passage {
	var fields struct {
		DisplayName string `json:"displayName"`
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	if json.Unmarshal(record, &fields) != nil || fields.DisplayName+fields.Name+fields.Description == "" {
		return nil
	}
	return []passage{{"name", fields.DisplayName + fields.Name}, {"description", fields.Description}}
}

// firstLeftover words the first thing that find finds in the passages of w, or returns nil.
func firstLeftover(w batchctx.Write, passages []passage, find func(text string) (match, bool)) *batchctx.Violation {
	for _, p := range passages {
		if p.text == "" {
			continue
		}
		m, ok := find(p.text[:min(len(p.text), maxPassage)])
		if !ok {
			continue
		}
		words := strings.TrimSpace(p.text[m.start:m.end])
		if p.place != "" {
			remedy := m.remedy
			if m.isNoText() {
				remedy = "write that again, or leave it empty"
			}
			return finding(fmt.Sprintf("%s holds %s in its %s, %.40q; %s", w, m.what, p.place, words, remedy),
				fmt.Sprintf("Its %s holds %s, “%.40s”. ", p.place, m.what, words), agentMustFix)
		}
		return marked(w.Mark(m.start, m.end), finding(fmt.Sprintf("%s holds %s, %.40q; %s", w, m.what, words, m.remedy),
			fmt.Sprintf("It holds %s, “%.40s”. Unless that is meant, correct it or reject it.", m.what, words)))
	}
	return nil
}
