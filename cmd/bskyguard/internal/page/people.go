package page

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	peopleSize = 30
	// The ledger holds DIDs. Up to this many are looked up so that part of a name
	// finds one. Beyond that, a search needs the whole handle.
	maxNamed = 200
)

// A list is one of the two ways to keep the agent from someone.
type list struct {
	reason string // recorded if the owner gives none
	has    func(listed) bool
	add    func(*ledgerfile.Ledger, context.Context, syntax.DID, string) error
	remove func(*ledgerfile.Ledger, context.Context, syntax.DID, string) error
}

var lists = map[string]list{
	"bot": {"the account is a bot", func(l listed) bool { return l.Bot }, (*ledgerfile.Ledger).MarkBot, (*ledgerfile.Ledger).ClearBot},
	"optout": {
		"the account asked to be left alone", func(l listed) bool { return l.OptedOut }, (*ledgerfile.Ledger).OptOut,
		func(l *ledgerfile.Ledger, ctx context.Context, did syntax.DID, reason string) error {
			_, err := l.RemoveOptOut(ctx, did, reason)
			return err
		},
	},
}

// listed is a person, and the lists that they are on.
type listed struct {
	preview.Person
	Bot, OptedOut bool
}

func standing(tx *journal.Tx, who preview.Person) listed {
	verdict, _ := tx.Verdict(who.DID)
	_, optedOut := tx.OptOut(who.DID)
	return listed{who, verdict.Bot, optedOut}
}

func (p *page) isOn(ctx context.Context, l list, did syntax.DID) (on bool, err error) {
	err = p.journal.View(ctx, func(tx *journal.Tx) error { on = l.has(standing(tx, preview.Person{DID: did})); return nil })
	return on, err
}

// list records nothing for someone who is on l already. The caller holds p.deciding.
func (p *page) list(ctx context.Context, l list, did syntax.DID, reason string) error {
	if on, err := p.isOn(ctx, l, did); err != nil || on {
		return err
	}
	return l.add(p.Ledger, ctx, did, cmp.Or(reason, l.reason))
}

// A listing is one line of the screen.
type listing struct {
	preview.Person
	List   string // a key of lists
	Reason string
	At     time.Time
}

type peopleScreen struct {
	Query, List    string
	Bots, OptOuts  int
	Rows           []listing
	Previous, Next string // addresses

	// These keep what was typed, if adding someone failed.
	Account, Reason, AddTo, Problem string
}

func (p *page) people(w http.ResponseWriter, r *http.Request) error {
	return p.showPeople(w, r, http.StatusOK, peopleScreen{})
}

func (p *page) showPeople(w http.ResponseWriter, r *http.Request, status int, s peopleScreen) error {
	ctx, query := r.Context(), r.URL.Query()
	s.Query, s.List = strings.TrimSpace(query.Get("q")), query.Get("list")
	bots, err := p.Ledger.Bots(ctx)
	if err != nil {
		return err
	}
	optOuts, err := p.Ledger.OptOuts(ctx)
	if err != nil {
		return err
	}
	s.Bots, s.OptOuts = len(bots), len(optOuts)
	var rows []listing
	for _, v := range bots {
		rows = append(rows, listing{preview.Person{DID: v.DID}, "bot", v.Reason, v.At})
	}
	for _, o := range optOuts {
		rows = append(rows, listing{preview.Person{DID: o.DID}, "optout", o.Reason, o.At})
	}
	rows = slices.DeleteFunc(rows, func(l listing) bool { return s.List != "" && l.List != s.List })
	if s.Query != "" {
		rows = p.search(ctx, rows, s.Query)
	}
	slices.SortStableFunc(rows, func(a, b listing) int { return b.At.Compare(a.At) })

	from, _ := strconv.Atoi(query.Get("from"))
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
	p.nameListings(ctx, s.Rows)
	return p.render(w, r, status, "people", s)
}

func (p *page) nameListings(ctx context.Context, rows []listing) {
	people := make([]*preview.Person, len(rows))
	for i := range rows {
		people[i] = &rows[i].Person
	}
	p.lookups.names(ctx, people)
}

func (p *page) search(ctx context.Context, rows []listing, query string) []listing {
	if len(rows) <= maxNamed {
		p.nameListings(ctx, rows)
	}
	did, _ := p.findAccount(ctx, query) // It may be only some words.
	query = strings.ToLower(query)
	return slices.DeleteFunc(rows, func(l listing) bool {
		return l.DID != did && !strings.Contains(strings.ToLower(fmt.Sprintln(l.DID, l.Person, l.Name, l.Reason)), query)
	})
}

// findAccount returns the DID of an account as a person typed it.
func (p *page) findAccount(ctx context.Context, typed string) (syntax.DID, error) {
	account, err := botlist.ParseAccount(typed)
	if err != nil {
		return "", err
	} else if account.IsDID() {
		return account.AsDID()
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	out, err := atproto.IdentityResolveHandle(ctx, p.Client, account.String())
	if e, ok := errors.AsType[*atclient.APIError](err); ok && e.StatusCode == http.StatusBadRequest {
		return "", fmt.Errorf("no account has the handle %s", account)
	} else if err != nil {
		return "", fmt.Errorf("the handle could not be looked up (%s); try again, or give the DID", session.Describe(err))
	}
	return syntax.ParseDID(out.Did)
}

func (p *page) addPerson(w http.ResponseWriter, r *http.Request) error {
	s := peopleScreen{Account: r.PostFormValue("account"), Reason: strings.TrimSpace(r.PostFormValue("reason")), AddTo: r.PostFormValue("list")}
	l, ok := lists[s.AddTo]
	if !ok {
		return errBadForm
	}
	did, err := p.findAccount(r.Context(), s.Account)
	if err != nil {
		s.Problem = err.Error()
		return p.showPeople(w, r, http.StatusUnprocessableEntity, s)
	}
	p.deciding.Lock()
	defer p.deciding.Unlock()
	if err := p.list(r.Context(), l, did, s.Reason); err != nil {
		return err
	}
	return redirect(w, r, "/people?notice="+s.AddTo)
}

func (p *page) removePerson(w http.ResponseWriter, r *http.Request) error {
	l, ok := lists[r.PostFormValue("list")]
	did, err := syntax.ParseDID(r.PostFormValue("did"))
	if !ok || err != nil {
		return errBadForm
	}
	p.deciding.Lock()
	defer p.deciding.Unlock()
	on, err := p.isOn(r.Context(), l, did)
	if on {
		err = l.remove(p.Ledger, r.Context(), did, "removed on the "+by)
	}
	if err != nil {
		return err
	}
	return redirect(w, r, "/people?notice=removed")
}
