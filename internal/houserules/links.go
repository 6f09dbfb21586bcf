package houserules

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/idna"
	"mvdan.cc/xurls/v2"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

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
var unlinked = regexp.MustCompile(`(?i)(?:[\pL\d-]+\.)+[a-z]{2,}/|\bwww\.(?:[\pL\d-]+\.)+[a-z]{2,}`)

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
	if !slices.Contains(rest, '/') && !strings.Contains(strings.ToLower(text), "www.") {
		return found // which spares most texts the pattern
	}
	for _, m := range unlinked.FindAllIndex(rest, -1) {
		host := strings.TrimSuffix(text[m[0]:m[1]], "/")
		ending := strings.ToLower(host[strings.LastIndexByte(host, '.')+1:])
		if slices.Contains(xurls.TLDs, ending) || slices.Contains(xurls.PseudoTLDs, ending) {
			found = append(found, batchctx.Facet{Link: "https://" + host, Start: m[0], End: m[0] + len(host)})
		}
	}
	return found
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
