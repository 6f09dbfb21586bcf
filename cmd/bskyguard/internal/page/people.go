package page

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	peopleSize = 30
	// The ledger holds DIDs. Up to this many are looked up so that part of a name
	// finds one. Beyond that, a search needs the whole handle.
	maxNamed = 200
	// refusalsRead is how many of the newest refused batches are searched for
	// accounts that label themselves bots.
	refusalsRead = 200
)

// A listing is one line of the screen.
type listing struct {
	preview.Person
	List   string // a key of lists
	Reason string
	At     time.Time

	SelfLabel bool // the account is on the list by its own word
	Removed   bool // by the form that led here
}

func botListing(v batchctx.Verdict) *listing {
	return &listing{Person: preview.Person{DID: v.DID}, List: "bot", Reason: v.Reason, At: v.At}
}

func optOutListing(o batchctx.OptOut) *listing {
	return &listing{Person: preview.Person{DID: o.DID}, List: "optout", Reason: o.Reason, At: o.At}
}

func selfLabelListing(did syntax.DID, at time.Time) *listing {
	return &listing{Person: preview.Person{DID: did}, List: "bot", Reason: "it labels itself a bot", At: at, SelfLabel: true}
}

type peopleScreen struct {
	Query, List    string
	Bots, OptOuts  int
	Rows           []*listing
	Previous, Next string // addresses

	// These keep what was typed, if adding someone failed.
	Typed    url.Values
	Problems []preview.Finding
}

func (p *page) people(w http.ResponseWriter, r *http.Request) error {
	ctx, query, n := r.Context(), r.URL.Query(), p.newsFor(r)
	s := peopleScreen{Query: strings.TrimSpace(query.Get("q")), List: query.Get("list"), Typed: n.Typed, Problems: n.Problems}
	rows, err := p.readListings(ctx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if row.List == "bot" {
			s.Bots++
		} else {
			s.OptOuts++
		}
	}
	// Whoever was just removed keeps their place, so that it can be taken back.
	if gone := n.Unlisted; gone != nil && !hasListing(rows, gone.DID, gone.List) {
		rows = append(rows, new(*gone))
	}
	if s.Query != "" {
		rows = p.search(ctx, rows, s.Query)
	}
	rows = slices.DeleteFunc(rows, func(l *listing) bool { return s.List != "" && l.List != s.List })
	slices.SortStableFunc(rows, func(a, b *listing) int { return b.At.Compare(a.At) })
	from, _ := strconv.Atoi(query.Get("from")) // Anything else is the start.
	s.turnTo(rows, from)
	p.nameListings(ctx, s.Rows)
	return p.render(w, r, http.StatusOK, "people", s)
}

func (s *peopleScreen) turnTo(rows []*listing, from int) {
	from = min(max(from, 0), len(rows))
	to := min(from+peopleSize, len(rows))
	address := func(from int) string {
		return "/people?" + url.Values{"q": {s.Query}, "list": {s.List}, "from": {strconv.Itoa(from)}}.Encode()
	}
	if from > 0 {
		s.Previous = address(from - peopleSize)
	}
	if to < len(rows) {
		s.Next = address(to)
	}
	s.Rows = rows[from:to]
}

func hasListing(rows []*listing, did syntax.DID, list string) bool {
	return slices.ContainsFunc(rows, func(l *listing) bool { return l.DID == did && l.List == list })
}

func (p *page) readListings(ctx context.Context) ([]*listing, error) {
	rows, err := p.refusedForTheirLabel(ctx)
	if err != nil {
		return nil, err
	}
	bots, err := p.Ledger.Bots(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range bots {
		rows = append(rows, botListing(v))
	}
	optOuts, err := p.Ledger.OptOuts(ctx)
	for _, o := range optOuts {
		rows = append(rows, optOutListing(o))
	}
	return rows, err
}

// refusedForTheirLabel returns the accounts that the known-bot guard has lately kept
// a write from, although the ledger has no verdict on them.
func (p *page) refusedForTheirLabel(ctx context.Context) (rows []*listing, err error) {
	read, met := 0, map[syntax.DID]bool{}
	for r, err := range p.Ledger.Newest(ctx, ledgerfile.Filter{State: ledgerfile.Refused}) {
		if read++; err != nil || read > refusalsRead {
			return rows, err
		}
		for _, did := range refusedBots(r) {
			if met[did] {
				continue
			}
			met[did] = true
			known, err := p.Ledger.Person(ctx, did)
			if err != nil {
				return nil, err
			}
			if known.Verdict == nil {
				rows = append(rows, selfLabelListing(did, r.Sealed))
			}
		}
	}
	return rows, nil
}

func refusedBots(r ledgerfile.Receipt) (dids []syntax.DID) {
	for _, it := range r.Items {
		for _, f := range preview.Findings(it.Draft.Refusals) {
			for _, phrase := range f.Phrases {
				if f.Guard == (guards.KnownBot{}).Name() && phrase.Person != nil {
					dids = append(dids, phrase.Person.DID)
				}
			}
		}
	}
	return dids
}

func (p *page) nameListings(ctx context.Context, rows []*listing) {
	people := make([]*preview.Person, len(rows))
	for i, row := range rows {
		people[i] = &row.Person
	}
	p.lookups.names(ctx, people)
}

// search also finds, by its whole handle, any account that labels itself a bot.
func (p *page) search(ctx context.Context, rows []*listing, query string) []*listing {
	if len(rows) <= maxNamed {
		p.nameListings(ctx, rows)
	}
	did, err := syntax.ParseDID(query)
	if err != nil {
		did, _ = p.findAccount(ctx, query) // It may be only some words.
	}
	if did != "" && !hasListing(rows, did, "bot") && p.labelsItself(ctx, did) {
		rows = append(rows, selfLabelListing(did, p.Ledger.Now()))
	}
	query = strings.ToLower(query)
	return slices.DeleteFunc(rows, func(l *listing) bool {
		return l.DID != did && !strings.Contains(strings.ToLower(fmt.Sprintln(l.DID, l.Person, l.Name, l.Reason)), query)
	})
}
