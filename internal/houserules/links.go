package houserules

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/idna"
	"mvdan.cc/xurls/v2"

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
	add := func(address string, at excerpt) {
		overlaps := func(l link) bool { return l.inText && at.inText && l.start <= at.start && at.end <= l.end }
		if !slices.ContainsFunc(links, overlaps) {
			at.quote = address
			links = append(links, link{hostOf(address), at})
		}
	}
	for _, f := range d.Facets {
		if f.Link != "" {
			at := excerpt{f.Link, span{f.Start, f.End}, 0 <= f.Start && f.Start < f.End && f.End <= len(d.Text)}
			links = append(links, link{hostOf(f.Link), at})
		}
	}
	if d.Card.URI != "" {
		add(d.Card.URI, excerpt{})
	}
	for _, p := range d.passages {
		for _, a := range addressesIn(p.text) {
			add(a.address, p.excerpt(a.start, a.end))
		}
	}
	return links
}

type spelledAddress struct {
	address string
	span
}

// unlinked matches what a reader takes for an address although an app may not:
// a host before a slash, or after "www.", in any letter case.
var unlinked = regexp.MustCompile(`(?i)(?:[\pL\d-]+\.)+[a-z]{2,}/|\bwww\.(?:[\pL\d-]+\.)+[a-z]{2,}`)

func addressesIn(text string) (found []spelledAddress) {
	rest := []byte(text)
	for _, f := range richtext.Detect(text) {
		if f.Link != "" {
			found = append(found, spelledAddress{f.Link, span{f.Start, f.End}})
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
			found = append(found, spelledAddress{"https://" + host, span{m[0], m[0] + len(host)}})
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
