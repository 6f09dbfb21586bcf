package guards

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// Slip is a lint for what is likely to be a mistake, but may be meant: a model's
// preamble or apology, markup that Bluesky shows as it is, a URL that is no link, a
// link that was cut short, a local time marked as UTC, or a profile that loses its
// bot label or another lesser field. [Debris] refuses what is never meant.
type Slip struct{ _ struct{} }

// Name returns "slip".
func (Slip) Name() string { return "slip" }

// Check implements [batchctx.Guard].
func (Slip) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		shown := passagesOf(w)
		var lost *batchctx.Violation
		if facts != nil && replacesProfile(w) {
			lost, _ = profileLoss(w, facts, false) // ProfileLoss reports a failed lookup.
		}
		if len(shown) > 0 || replacesProfile(w) {
			judge(&r, w, nil, firstLeftover(w, shown, slipIn), unlinkedURL(w), cutLink(w), localTime(w, facts), lost)
		}
	}
	return r
}

// The kinds of slip in a text.
var (
	preamble  = leftover{"a model's preamble", "send only the post itself"}
	declining = leftover{"a model's refusal", "drop it, unless the reader is meant to see that"}
	escape    = leftover{"an escape sequence", "write the character itself"}
	entity    = leftover{"an HTML entity", "write the character itself"}
	htmlTag   = leftover{"an HTML tag", "Bluesky shows it as it is, so write plain text"}
	markdown  = leftover{"Markdown", "Bluesky shows it as it is, so write plain text"}
)

var slips = []pattern{
	preamble.matching("ere ERE", `(?i)^\W*((?:(?:sure|certainly|of course|okay|absolutely)\W+)?here(?:['’]s| is| are) (?:your|a|an|the|some) [^:\n]{0,60}(?:post|tweet|reply|response|draft|version|caption|thread|skeet)s?\b[^:\n]{0,60}:)`),
	declining.matching("", `(?i)^\W*((?:(?:I['’]m sorry|I am sorry|I apologi[sz]e|sorry),? (?:but )?)?I(?: can['’]?t| cannot| won['’]t|['’]m unable to| am unable to) (?:help with|assist|comply|fulfil+|generate|provide|create) ?(?:with )?(?:that|this|content)(?: request)?|as an AI(?: language)? (?:model|assistant))`),
	escape.matching(`\`, `(?:^|[^\\])((?:\\r)?\\n(?:\\n|[\s\p{Lu}#•-]|$)|\\u[[:xdigit:]]{4})`),
	entity.matching("&", `&(?:amp|lt|gt|quot|apos|nbsp|[lr][sd]quo|[mn]dash|hellip|[a-z]acute|[a-z]uml|#\d{2,6}|#[xX][[:xdigit:]]{2,5});`),
	htmlTag.matching("<", `(?i)</?(?:b|i|u|p|a|em|strong|br|div|span|ul|ol|li|h[1-6]|img)(?: [\w-]+=[^<>]*| ?/)?>`),
	markdown.matching("]( ** ##", `(?m)\[[^\[\]\n]+\]\(https?://[^\s)]*\)|\*\*\pL[^*\n]*\*\*|^#{2,4} \pL`),
	modelTag.matching("<", `(?i)<`+reasoningTags+`>`),
	template.matching("{ [", `\{\{[^{}\n]+\}\}|\$\{[\w.]+\}|\{[a-z]{3,}(?:_[a-z]+)*\}|\[(?i:insert|your) [\w ]{2,30}\]|\[object Object\]`),
	providerError.matching("Error: Exception:", `^\W*(\w+(?:Error|Exception): )`),
	garbled.matching("\ufffd", `\x{fffd}`),
}

// slipIn leaves a text that holds debris to that guard.
func slipIn(text string) (match, bool) {
	m, ok := firstMatchInProse(slips, text)
	if !ok {
		return m, false
	}
	_, isDebris := debrisIn(text)
	return m, !isDebris
}

// unlinkedURL finds an address that a reader cannot tap. The library marks up the
// texts that it is given, so only a whole record can have one.
func unlinkedURL(w batchctx.Write) *batchctx.Violation {
	if !w.Whole || len(w.Text) > maxPassage || !strings.Contains(w.Text, "://") {
		return nil
	}
	for _, url := range richtext.Detect(withoutQuotations(w.Text)) {
		written := w.Text[url.Start:url.End]
		linked := slices.ContainsFunc(w.Facets, func(f batchctx.Facet) bool { return f.Start < url.End && url.Start < f.End })
		if url.Link != "" && !linked && strings.Contains(written, "://") {
			return marked(w.Mark(url.Start, url.End), finding(
				fmt.Sprintf("%s holds %.100q with no facet, so it is not a link; add a link facet over bytes %d-%d", w, written, url.Start, url.End),
				"A web address in it is plain text, so readers cannot tap it."))
		}
	}
	return nil
}

// cutLink finds a link to an address as an app shows it, with its end left off.
// Where the library finds the link, the dots are just after it.
func cutLink(w batchctx.Write) *batchctx.Violation {
	found := func(link string, marks []batchctx.Mark) *batchctx.Violation {
		return marked(marks, finding(fmt.Sprintf("%s links to %.100q, which seems to be cut short; give the whole address", w, link),
			"A link in it seems to be cut short, and may lead nowhere. Try the link."))
	}
	isCut := func(link string) bool { return strings.HasSuffix(link, "..") || strings.HasSuffix(link, "…") }
	if isCut(w.Card.URI) {
		return found(w.Card.URI, nil)
	}
	for _, f := range w.Facets {
		if f.Link == "" || richtext.Validate(w.Text, f) != nil {
			continue
		}
		rest := w.Text[f.End:]
		hasPath := strings.Count(f.Link, "/") > 2
		dotsFollow := hasPath && richtext.IsMarkup(w.Text, f) && (strings.HasPrefix(rest, "...") || strings.HasPrefix(rest, "…"))
		if isCut(f.Link) || dotsFollow {
			return found(f.Link, w.Mark(f.Start, f.End))
		}
	}
	return nil
}

// localTime finds a createdAt that is as far before the seal as a time zone can be
// behind UTC. An earlier one is more likely an import.
func localTime(w batchctx.Write, facts batchctx.Facts) *batchctx.Violation {
	if facts == nil || w.Collection != operation.Posts {
		return nil
	}
	behind := facts.Sealed().Sub(createdAt(w))
	if behind < 55*time.Minute || behind > 12*time.Hour+5*time.Minute {
		return nil
	}
	hours := plain.Count(int(behind.Round(time.Hour).Hours()), "hour")
	return finding(fmt.Sprintf("%s has a createdAt about %s ago, so feeds will show it far down; give the time of writing, and write Z only after a time in UTC", w, hours),
		"It is dated about ", hours, " before it was written, so feeds will show it far down. The agent's time zone may be wrong.")
}
