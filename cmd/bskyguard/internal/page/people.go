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

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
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

// The two lists that keep the agent from someone, as forms name them.
const (
	bots    = "bot"
	optOuts = "optout"
)

var lists = map[string]struct {
	reason string // recorded if the owner gives none
	status string // of someone who is on it, as in "@x is opted out"
}{
	bots:    {"the account is a bot", "marked as a bot"},
	optOuts: {"the account asked to be left alone", "opted out"},
}

// A listing is someone's line on a list.
type listing struct {
	preview.Person
	List   string
	Reason string
	At     time.Time

	Only      string // names the account whose agent marked them, if another is served too
	SelfLabel bool   // the account is on the list by its own word
	Removed   bool   // by the form that led here
}

func newListing(list string, did syntax.DID, reason string, at time.Time) *listing {
	return &listing{Person: preview.Person{DID: did}, List: list, Reason: reason, At: at}
}

func (p *page) botListing(v batchctx.Verdict) *listing {
	l := newListing(bots, v.DID, v.Reason, v.At)
	if v.Account != "" {
		l.Only = p.from(v.Account)
	}
	return l
}

func selfLabelListing(did syntax.DID, at time.Time) *listing {
	return &listing{Person: preview.Person{DID: did}, List: bots, Reason: "it labels itself a bot", At: at, SelfLabel: true}
}

func hasListing(rows []*listing, did syntax.DID, list string) bool {
	return slices.ContainsFunc(rows, func(l *listing) bool { return l.DID == did && l.List == list })
}

type peopleScreen struct {
	Query, List    string
	Counts         map[string]int // by list
	Rows           []*listing
	Previous, Next *url.URL
}

func (p *page) people() error {
	s := peopleScreen{Query: strings.TrimSpace(p.r.FormValue("q")), List: p.r.FormValue("list"), Counts: map[string]int{}}
	rows, err := p.readListings()
	if err != nil {
		return err
	}
	for _, row := range rows {
		s.Counts[row.List]++
	}
	// Whoever was just removed keeps their place, so that it can be taken back.
	if gone := p.newsOfForm().unlisted; gone != nil && !hasListing(rows, gone.DID, gone.List) {
		rows = append(rows, new(*gone))
	}
	if s.Query != "" {
		rows = p.searchListings(rows, s.Query)
	}
	rows = slices.DeleteFunc(rows, func(l *listing) bool { return s.List != "" && l.List != s.List })
	slices.SortStableFunc(rows, func(a, b *listing) int { return b.At.Compare(a.At) })

	from, _ := strconv.Atoi(p.r.FormValue("from")) // Anything else is the start.
	from = min(max(from, 0), len(rows))
	to := min(from+peopleSize, len(rows))
	if from > 0 {
		s.Previous = with(p.here(), "from", strconv.Itoa(from-peopleSize))
	}
	if to < len(rows) {
		s.Next = with(p.here(), "from", strconv.Itoa(to))
	}
	s.Rows = rows[from:to]
	p.nameListings(s.Rows)
	return p.render("people", s)
}

func (p *page) readListings() ([]*listing, error) {
	rows, err := p.refusedForTheirLabel()
	if err != nil {
		return nil, err
	}
	verdicts, err := p.Ledger.Bots(p.ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range verdicts {
		rows = append(rows, p.botListing(v))
	}
	standing, err := p.Ledger.OptOuts(p.ctx)
	for _, o := range standing {
		rows = append(rows, newListing(optOuts, o.DID, o.Reason, o.At))
	}
	return rows, err
}

// refusedForTheirLabel returns the accounts that the known-bot guard has lately kept
// a write from, although the ledger has no verdict on them.
func (p *page) refusedForTheirLabel() (rows []*listing, err error) {
	read, met := 0, map[syntax.DID]bool{}
	for r, err := range p.Ledger.Newest(p.ctx, ledgerfile.Filter{State: ledgerfile.Refused}) {
		if read++; err != nil || read > refusalsRead {
			return rows, err
		}
		var refusals []batchctx.Violation
		for _, it := range r.Items {
			refusals = append(refusals, it.Draft.Refusals...)
		}
		refusals = slices.DeleteFunc(refusals, func(v batchctx.Violation) bool { return v.Guard != guards.KnownBot{}.Name() })
		for _, who := range preview.PeopleIn(preview.Findings(refusals)) {
			if met[who.DID] {
				continue
			}
			met[who.DID] = true
			known, err := p.Ledger.Person(p.ctx, r.Account, who.DID)
			if err != nil {
				return nil, err
			}
			if known.Verdict == nil {
				rows = append(rows, selfLabelListing(who.DID, r.Sealed))
			}
		}
	}
	return rows, nil
}

func (p *page) nameListings(rows []*listing) {
	var people []*preview.Person
	for _, row := range rows {
		people = append(people, &row.Person)
	}
	p.name(people...)
}

// searchListings also finds, by its whole handle, any account that labels itself a bot.
func (p *page) searchListings(rows []*listing, query string) []*listing {
	if len(rows) <= maxNamed {
		p.nameListings(rows)
	}
	did := p.accountNamed(query)
	if did != "" && !hasListing(rows, did, bots) && p.labelsItself(did) {
		rows = append(rows, selfLabelListing(did, p.Ledger.Now()))
	}
	query = strings.ToLower(query)
	return slices.DeleteFunc(rows, func(l *listing) bool {
		return l.DID != did && !strings.Contains(strings.ToLower(fmt.Sprintln(l.DID, l.Person, l.Name, l.Reason)), query)
	})
}

// labelsItself reports whether did's own label is what makes the guard take it for a bot.
func (p *page) labelsItself(did syntax.DID) bool {
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	verdict, err := guardedxrpc.KnownBot(ctx, p.account.Client, did.String())
	return err == nil && verdict.Bot && verdict.Count == 0
}

// accountNamed returns the account that a search is for, or "" if it is only some words.
func (p *page) accountNamed(query string) syntax.DID {
	did, err := syntax.ParseDID(query)
	if err != nil {
		did, _ = p.findAccount(query)
	}
	return did
}

// findAccount returns the DID of an account as a person typed it. Its error is a sentence.
func (p *page) findAccount(typed string) (syntax.DID, error) {
	account, err := plain.ParseAccount(typed)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	kind, method, parameter := "handle", syntax.NSID("com.atproto.identity.resolveHandle"), "handle"
	if account.IsDID() {
		kind, method, parameter = "DID", "app.bsky.actor.getProfile", "actor"
	}
	var found struct{ Did string }
	err = p.account.Client.Get(ctx, method, map[string]any{parameter: account.String()}, &found)
	answer, answered := errors.AsType[*atclient.APIError](err)
	switch {
	case err == nil:
		return syntax.ParseDID(found.Did)
	case answered && strings.HasPrefix(answer.Name, "Account") && account.IsDID(): // It is deactivated, and may come back.
		return account.AsDID()
	case answered && answer.StatusCode == http.StatusBadRequest:
		return "", fmt.Errorf("no account has the %s %s", kind, account)
	}
	return "", errors.New("the server did not say whether there is such an account, so nothing was changed; try again")
}

// listingsOf returns someone with their name, and their lines by list.
func (p *page) listingsOf(did syntax.DID) (who preview.Person, on map[string]*listing, err error) {
	who.DID, on = did, map[string]*listing{}
	p.name(&who)
	known, err := p.Ledger.Person(p.ctx, "", did)
	if known.Bot() {
		on[bots] = p.botListing(*known.Verdict)
	}
	if known.OptOut != nil {
		on[optOuts] = newListing(optOuts, did, known.OptOut.Reason, known.OptOut.At)
	}
	return who, on, err
}

// putOn records nothing for someone who is on the list already, unless the reason is a new
// one. The caller holds p.deciding.
func (p *page) putOn(list string, did syntax.DID, reason string) (notice string, err error) {
	who, on, err := p.listingsOf(did)
	switch status := lists[list].status; {
	case err != nil:
		return "", err
	case on[list] == nil || on[list].Only != "":
		notice = fmt.Sprintf("%s is %s. Writes that reach the account are refused.", who, status)
	case reason == "" || reason == on[list].Reason:
		return fmt.Sprintf("%s was %s already.", who, status), nil
	default:
		notice = fmt.Sprintf("%s was %s already, and has your new reason.", who, status)
	}
	add := p.Ledger.OptOut
	if list == bots {
		add = p.Ledger.MarkBot
	}
	return notice, add(p.ctx, did, cmp.Or(reason, lists[list].reason))
}

// addPerson takes an account that was typed, or the DID of one that is being put back.
func (p *page) addPerson() error {
	list := p.typed("list")
	if list != bots && list != optOuts {
		return errBadForm
	}
	did, err := syntax.ParseDID(p.typed("did"))
	if err != nil {
		did, err = p.findAccount(p.typed("account"))
	}
	if err != nil {
		return p.tell(p.back(), news{Typed: p.r.PostForm, Problems: p.problems(err)})
	}
	p.deciding.Lock()
	defer p.deciding.Unlock()
	notice, err := p.putOn(list, did, p.typed("reason"))
	if err != nil {
		return err
	}
	return p.tell(p.back(), news{Notice: notice})
}

// removePerson also allows an account that labels itself a bot.
func (p *page) removePerson() error {
	list := p.typed("list")
	did, err := syntax.ParseDID(p.typed("did"))
	if err != nil || list != bots && list != optOuts {
		return errBadForm
	}
	p.deciding.Lock()
	defer p.deciding.Unlock()
	who, on, err := p.listingsOf(did)
	if err != nil {
		return err
	}
	if on[bots] == nil && p.labelsItself(did) {
		on[bots] = selfLabelListing(did, p.Ledger.Now())
	}
	if on[list] == nil {
		return p.tell(p.back(), news{Notice: fmt.Sprintf("%s is not %s, so nothing was done.", who, lists[list].status)})
	}
	other, reason := optOuts, "removed on the owner's page, by "+decider(p.by)
	if list == bots {
		err = p.Ledger.ClearBot(p.ctx, did, reason)
	} else {
		other = bots
		_, err = p.Ledger.RemoveOptOut(p.ctx, did, reason)
	}
	if err != nil {
		return err
	}
	rest := "and may be reached again."
	if still := on[other]; still != nil && still.SelfLabel {
		rest = "but labels itself a bot, and is still left alone."
	} else if still != nil {
		rest = fmt.Sprintf("but is still %s, and is still left alone.", lists[other].status)
	}
	to := p.back()
	to.Fragment, on[list].Removed = "removed", true
	return p.tell(to, news{Notice: fmt.Sprintf("%s is no longer %s, %s", who, lists[list].status, rest), unlisted: on[list]})
}
