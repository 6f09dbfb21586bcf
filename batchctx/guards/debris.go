package guards

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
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
		judge(&r, found, w)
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
	silence.matching("", `^\s*(undefined|null|\[object Object\])\s*$`),
	providerError.matching("{", `^\W*((?:[\w.]*(?:Error|error)[\w ]{0,8}:? ){0,2}(?:\d{3} (?:- )?)?\[?\{\s*["'](?:error["']\s*:|type["']\s*:\s*["']error))`),
	toolCall.matching("{", `(\{\s*"(?:tool|name)"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters|args)"\s*:)[^\x60]*\}\s*$`),
}

// errorDebris is looked for at the start of a text, unless someone comments on it.
var errorDebris = []pattern{
	providerError.matching("rror Exception failed rejected timed", `^\W*(?:Error: )?((?:LLM|API|Model|Agent|Provider) (?:request|call|run) (?:failed|rejected|timed out)[\w ]{0,20}:|Agent failed before reply:|(?:LLM|API) [Ee]rror:|Error code: \d{3} -|(?:openai|anthropic|litellm|google|groq|httpx|requests)\.[\w.]*(?:Error|Exception):)`),
	providerError.matching("rror RROR", `(?i)^\W*(error:? (?:code:? )?(?:40[0-3]|429|5\d\d)\b.{0,40}(?:quota|rate.limit|overloaded|too many requests|api.key|internal server error|service unavailable))`),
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
}

// templateDebris is looked for outside code and quotations, unless the text is about code.
var templateDebris = []pattern{
	template.matching("{", `(?:^|[^{\w/=.:-])(\$?\{\{\s*[$.]?[A-Za-z_][\w.]*\s*\}\}|\$\{[A-Z_]*[a-z][\w.]*\}|\{(?:[a-z]+(?:_[a-z]+)+|`+fieldNames+`)\})(?:$|[^}/\x60])`),
	template.matching("[", `(?i)(?:^\W*(?:dear|hi|hello|hey)|\n\W*|(?:regards|sincerely|best|thanks),|from)\s*(\[(?:your|insert|customer|recipient|company)(?:'s)? (?:\w+ )?name(?: here)?\])|\[insert (?:link|url)(?: here)?\]`),
	template.matching("< %", `<no value>|%!\w?\((?:MISSING|EXTRA|BADINDEX|NOVERB|\w+=|<nil>)[^)]*\)`),
	template.matching("[", `(?m)(?:: |^)(\[object Object\])(?:$|\W\W| http)|\[object Object\],\[object Object\]`),
}

var (
	jsonStart   = regexp.MustCompile(`^\s*(?:\x60{3}(?:json)?\s*)?(\[?\s*\{\s*["']([\w$ -]+)["']\s*:)`)
	wrapperKeys = regexp.MustCompile(`(?i)["'](?:text|reply|post|content|message|response|answer|output|action|tool|arguments|parameters)["']\s*:`)
	callKeys    = regexp.MustCompile(`["'](?:tool|tool_calls|function_call|arguments|parameters|action_input)["']\s*:`)
	silentValue = regexp.MustCompile(`:\s*["'](?:` + silenceWords + `)["']`)
	proseAtEnd  = regexp.MustCompile(`(?:\}\]?|\x60)\s+[^"'{}\[\]\x60]*\pL[^"{}\[\]\x60]*$`)

	personal = regexp.MustCompile(`\?|\b(?:I|[Mm]y|me|lol)\b`)
	// reported comes before a template that the text tells of.
	reported = regexp.MustCompile(`(?i)\b(?:wrote|writes?|typed?|says?|said|returns?|prints?|addressed to|calls? me|called me) $`)
	// aboutCode are words and signs with which a template is more likely the subject than a mistake.
	aboutCode = regexp.MustCompile(`(?i)\b(?:templates?|templating|variables?|placeholders?|syntax|interpolat\w+|mail merge|bash|yaml|javascript|typescript|jinja|handlebars|mustache|vue|angular|svelte|react|github|api|regex|wikipedia)\b|\x60|=>|\(\)|\s[\w-]+ ?= ?\S`)
)

func debrisIn(text string) (match, bool) {
	if m, ok := firstMatch(wholeDebris, text); ok {
		return m, true
	}
	if m, ok := firstMatch(errorDebris, text); ok && !personal.MatchString(text) {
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
	return isHug || reported.MatchString(before) || aboutCode.MatchString(before+" "+after)
}

// wrapperIn finds a text that is a JSON object and nothing else. It does not parse
// it, since one that was cut off at the length limit is no longer valid.
func wrapperIn(text string) (match, bool) {
	at := jsonStart.FindStringSubmatchIndex(text)
	if at == nil || proseAtEnd.MatchString(text) {
		return match{}, false
	}
	fenced := strings.Contains(text[:at[2]], "`")
	switch {
	case silentValue.MatchString(text):
		return match{silence, at[2], at[3]}, true
	case callKeys.MatchString(text):
		return match{toolCall, at[2], at[3]}, true
	}
	return match{wrapper, at[2], at[3]}, !fenced || wrapperKeys.MatchString(text)
}
