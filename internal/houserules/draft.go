package houserules

import (
	"bytes"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"mvdan.cc/xurls/v2"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lazy"
	"github.com/bskyguard/bskyguard/internal/markup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A draft is a write while it is judged. What the rules ask about it is worked
// out once, when the first of them asks.
type draft struct {
	batchctx.Write
	facts    Facts
	passages []passage

	length      func() int // of Text, in graphemes
	words       func() map[listID][]excerpt
	links       func() []link
	parentWords func() (map[listID][]excerpt, error)
}

func (s Set) read(w batchctx.Write, facts Facts) *draft {
	d := &draft{Write: w, facts: facts, passages: passagesOf(operation.Texts(w)...)}
	if operation.HasText(w.Kind) {
		d.passages[0].isText = true
	}
	d.length = sync.OnceValue(func() int { return richtext.Length(w.Text) })
	d.words = sync.OnceValue(func() map[listID][]excerpt { return s.words.find(d.passages) })
	d.links = sync.OnceValue(d.findLinks)
	d.parentWords = sync.OnceValues(func() (map[listID][]excerpt, error) {
		if w.Kind != batchctx.KindReply && w.Kind != batchctx.KindMessage {
			return nil, nil
		}
		texts, err := facts.AnsweredTexts(w)
		return s.words.find(passagesOf(texts...)), err
	})
	return d
}

func (d *draft) has(feature Feature) bool {
	switch feature {
	case Link:
		return len(d.links()) > 0
	case Image:
		return len(d.Images) > 0
	case Video:
		return d.Video.CID != ""
	case Mention:
		return slices.ContainsFunc(d.Facets, func(f batchctx.Facet) bool { return f.Mention != "" })
	case Quote:
		return d.Quote.URI != ""
	}
	return false
}

// matchesOf tries each passage as it is seen and then as it is written, so that
// a pattern can also look for the characters that seeing removes.
func (d *draft) matchesOf(pattern *regexp.Regexp) (found []excerpt) {
	for _, p := range d.passages {
		spans := pattern.FindAllStringIndex(p.text, maxMarks)
		if spans == nil && p.text != p.written {
			p = passage{text: p.written, written: p.written, isText: p.isText}
			spans = pattern.FindAllStringIndex(p.text, maxMarks)
		}
		for _, span := range spans {
			found = append(found, p.excerpt(span[0], span[1]))
		}
	}
	return found
}

// A link is somewhere that a write leads its reader. Its excerpt quotes the
// address, and spans the words that show it.
type link struct {
	host string // "" if it is not on the web, or cannot be read
	excerpt
}

// findLinks returns the card, the link facets, and the addresses that are only
// spelt out. Words under a link facet count as where the facet leads.
func (d *draft) findLinks() (links []link) {
	for _, f := range d.Facets {
		if f.Link != "" {
			inText := f.Start < f.End && richtext.Validate(d.Text, f) == nil
			links = append(links, link{hostOf(f.Link), excerpt{f.Link, span{f.Start, f.End}, inText}})
		}
	}
	facets := links
	if d.Card.URI != "" {
		links = append(links, link{hostOf(d.Card.URI), excerpt{quote: d.Card.URI}})
	}
	for _, p := range d.passages {
		for _, address := range addressesIn(p.text) {
			at := p.excerpt(address.Start, address.End)
			covers := func(l link) bool { return l.inText && l.start <= at.start && at.end <= l.end }
			if !at.inText || !slices.ContainsFunc(facets, covers) {
				if strings.ContainsFunc(authority().FindString(at.quote), isDecorative) {
					links = append(links, link{"", at}) // "shᴏp.com" only looks like shop.com.
					continue
				}
				at.quote = address.Link
				links = append(links, link{hostOf(address.Link), at})
			}
		}
	}
	return links
}

// authority matches an address up to its path.
var authority = lazy.Regexp(`^(?:\w+://)?[^/?#]*`)

// dottedName matches what may be a domain. Its groups are the "://" of a scheme, what makes it part
// of an email address, path, tag or hidden file, the name, and a path or the rest of a word.
var dottedName = lazy.Regexp(`(://(?:[^\s/@]+@)?)?([\pL\pM\d_.+-]*@|[/#]|(?:^|[^.\pL\pM\d])\.)?` +
	`([\pL\d][\pL\pM\d_-]*(?:\.[\pL\pM\d_-]+)*\.(?:xn--[\w-]+|[\pL\pM\d]+))` +
	`((?::\d+)?(?:/|\?\w+=)[\pL\pM\d_./%?=&#~+@:-]*|[_-][\pL\d])?`)

var dotInWord = lazy.Regexp(`\.\pL`)

// addressesIn returns what an app would link, and what only a reader takes for an address.
func addressesIn(text string) (found []batchctx.Facet) {
	rest := []byte(text)
	for _, f := range richtext.Detect(text) {
		if f.Link != "" {
			found = append(found, f)
		}
		if f.Tag == "" {
			clear(rest[f.Start:f.End])
		}
	}
	if !dotInWord().Match(rest) {
		return found // which spares most texts the larger pattern
	}
	spaceOut(rest)
	for _, m := range dottedName().FindAllSubmatchIndex(rest, -1) {
		hasScheme, start, end := m[2] >= 0, m[6], m[7]
		name := text[start:end]
		isAlone := m[0] == start && m[1] == end
		isAddress := strings.ContainsAny(text[end:m[1]], "/?") || strings.HasPrefix(strings.ToLower(name), "www.")
		ending, _ := idna.ToUnicode(strings.ToLower(path.Ext(name)[1:])) // A malformed one is in no list.
		_, isReal := slices.BinarySearch(xurls.TLDs, ending)
		if hasScheme || isAddress && (isReal || slices.Contains(xurls.PseudoTLDs, ending)) || isAlone && isReal && readsAsDomain(text[:start], name) {
			found = append(found, batchctx.Facet{Link: "https://" + name, Start: start, End: end})
		}
	}
	return found
}

// sureEnding matches the endings that neither a file name nor a sentence is likely to have.
var sureEnding = lazy.Regexp(`\.(?:com|COM|org|ORG|net)$|(?i:\.(?:com?|org|net)\.[a-z]{2})$`)

// readsAsDomain tells a name that ends in a top-level domain from a file name, a
// number, and two sentences with no space between. before is the text that leads up to it.
func readsAsDomain(before, name string) bool {
	dot := strings.LastIndexByte(name, '.')
	ending := name[dot+1:]
	first, _ := utf8.DecodeRuneInString(name)
	last, _ := utf8.DecodeLastRuneInString(name[:dot])
	switch {
	case strings.Contains(name, "_"), isUnspaced(last):
		return false
	case sureEnding().MatchString(name):
		return true
	case unicode.IsDigit(first), slices.Contains([]string{"ASP.NET", "ADO.NET", "VB.NET"}, name):
		return false
	case markup.IsFileEnding(strings.ToLower(ending)) && !strings.EqualFold(ending, "pl"): // Polish sites outnumber Perl files.
		return false
	case ending == strings.ToLower(ending):
		return ending != strings.ToUpper(ending) // In a script with no capitals, a sentence may begin so.
	}
	// Capitals set a name apart only if the word before it is not in capitals too.
	before = strings.TrimRightFunc(before, func(r rune) bool { return !unicode.IsLetter(r) })
	previous, _ := utf8.DecodeLastRuneInString(before)
	return name == strings.ToUpper(name) && before != "" && !unicode.IsUpper(previous)
}

// spaceOut puts spaces, byte for byte, in place of the words of scripts that have none
// round an address. A word before a dot stays, since it may be part of the host.
func spaceOut(text []byte) {
	for _, word := range bytes.FieldsFunc(text, func(r rune) bool { return r != '.' && !isUnspaced(r) }) {
		word = word[bytes.LastIndexByte(word, '.')+1:]
		copy(word, bytes.Repeat([]byte(" "), len(word)))
	}
}

func (d *draft) linksOutside(domains []string) (outside []excerpt) {
	for _, l := range d.links() {
		within := func(domain string) bool { return l.host == domain || strings.HasSuffix(l.host, "."+domain) }
		if !slices.ContainsFunc(domains, within) {
			outside = append(outside, l.excerpt)
		}
	}
	return outside
}

// hostOf returns the host that a browser would go to, in ASCII. It returns "" for
// an address that is not plainly one on the web, which no domain then covers.
func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return ""
	}
	host, err := idna.Lookup.ToASCII(u.Hostname())
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(host, ".")
}

// parseDomain reads an entry of links-except, also as it is copied from a browser.
func parseDomain(entry string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(entry))
	name = strings.TrimPrefix(strings.TrimPrefix(name, "https://"), "http://")
	name = strings.TrimPrefix(strings.TrimSuffix(name, "/"), "*.")
	host := hostOf("https://" + name)
	if host == "" || host[0] == '.' || strings.ContainsAny(name, "/?#@:") {
		return "", fmt.Errorf(`%.80q is not a domain and no more, such as "shop.example"`, entry)
	}
	return host, nil
}
