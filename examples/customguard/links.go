package main

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
)

// linksTo refuses a link in a text unless it leads to one of these hosts.
type linksTo []string

func (linksTo) Name() string { return "links" }

// Check leaves out a write with no link, so that reports do not count it as
// measured.
func (hosts linksTo) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		var links, strays []string
		for _, f := range w.Facets {
			if f.Link == "" {
				continue
			}
			links = append(links, f.Link)
			if u, err := url.Parse(f.Link); err != nil || !slices.Contains(hosts, strings.ToLower(u.Hostname())) {
				strays = append(strays, f.Link)
			}
		}
		if len(strays) > 0 {
			r.Refuse(fmt.Sprintf("%s links to %q; link only to %s", w, strays, strings.Join(hosts, " or ")), w)
		} else if len(links) > 0 {
			r.Pass(w)
		}
	}
	return r
}
