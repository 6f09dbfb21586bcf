package houserules

import (
	"bytes"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/idna"
	"mvdan.cc/xurls/v2"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lazy"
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
				at.quote = address.Link
				links = append(links, link{hostOf(address.Link), at})
			}
		}
	}
	return links
}

// unlinked matches what a reader takes for an address although an app may not:
// a host before a slash, or after "www.", in any letter case.
var unlinked = lazy.Regexp(`(?i)(?:[\pL\d-]+\.)+[a-z]{2,}/|\bwww\.(?:[\pL\d-]+\.)+[a-z]{2,}`)

var dotInWord = lazy.Regexp(`\.\pL`)

// aroundAddress matches the quotes, brackets, emphasis and emoji after which an app sees no
// address and a reader does. It also takes an email address whole, since that is no link.
var aroundAddress = lazy.Regexp(`[\w.+-]+@[\w.-]+|[^\PP.@#/_-]|[<>|~\x60\p{So}\p{Sk}]|\b_+|_+\b|\.{2,}`)

func spaces(text []byte) []byte { return bytes.Repeat([]byte(" "), len(text)) }

func addressesIn(text string) (found []batchctx.Facet) {
	rest := []byte(text)
	detect := func(text string) {
		for _, f := range richtext.Detect(text) {
			if f.Link != "" {
				found = append(found, f)
			}
			if f.Tag == "" {
				clear(rest[f.Start:f.End])
			}
		}
	}
	detect(text)
	if !dotInWord().Match(rest) {
		return found // which spares most texts the patterns
	}
	spaceOut(rest)
	detect(string(aroundAddress().ReplaceAllFunc(rest, spaces)))
	for _, m := range unlinked().FindAllIndex(rest, -1) {
		host := strings.TrimSuffix(text[m[0]:m[1]], "/")
		ending := strings.ToLower(host[strings.LastIndexByte(host, '.')+1:])
		if slices.Contains(xurls.TLDs, ending) || slices.Contains(xurls.PseudoTLDs, ending) {
			found = append(found, batchctx.Facet{Link: "https://" + host, Start: m[0], End: m[0] + len(host)})
		}
	}
	return found
}

// spaceOut puts spaces, byte for byte, in place of the words of scripts that have none
// round an address. A word before a dot stays, since it may be part of the host.
func spaceOut(text []byte) {
	for _, word := range bytes.FieldsFunc(text, func(r rune) bool { return r != '.' && !isUnspaced(r) }) {
		word = word[bytes.LastIndexByte(word, '.')+1:]
		copy(word, spaces(word))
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
