package page

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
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
	// The ledger holds DIDs. This many of the newest are looked up so that part of a name
	// finds one. For the others, a search needs the whole handle.
	maxNamed = 200
	// refusalsRead is how many of the newest refused batches are searched for
	// accounts that label themselves bots.
	refusalsRead = 200
)

// lists are the two that keep the agent from someone, by the names that forms have for them.
var lists = map[string]struct {
	reason string // recorded if the owner gives none
	status string // of someone who is on it, as in "@x is opted out"
	add    func(*ledgerfile.Ledger, context.Context, syntax.DID, string) error
}{
	"bot":    {"the account is a bot", "marked as a bot", (*ledgerfile.Ledger).MarkBot},
	"optout": {"the account asked to be left alone", "opted out", (*ledgerfile.Ledger).OptOut},
}

// A listing is someone's line on a list. An opt-out is written as a verdict that is not
// Bot, and a verdict with no Count is the account's own label.
type listing struct {
	batchctx.Verdict
	Person *preview.Person
}

func selfLabel(did syntax.DID, at time.Time) batchctx.Verdict {
	return batchctx.Verdict{DID: did, Bot: true, Reason: "it labels itself a bot", At: at}
}

type peopleScreen struct {
	Query, List   string
	Bots, OptOuts int
	Rows          []listing
	Next          int // the first that did not fit, or 0
}

func (p *page) people() error {
	all, err := p.Ledger.Bots(p.ctx)
	if err != nil {
		return err
	}
	labelled, err := p.refusedForTheirLabel()
	if err != nil {
		return err
	}
	optOuts, err := p.Ledger.OptOuts(p.ctx)
	if err != nil {
		return err
	}
	all = append(all, labelled...)
	s := peopleScreen{Query: strings.TrimSpace(p.r.FormValue("q")), List: p.r.FormValue("list"), Bots: len(all), OptOuts: len(optOuts)}
	for _, o := range optOuts {
		all = append(all, batchctx.Verdict{DID: o.DID, Reason: o.Reason, At: o.At})
	}
	slices.SortStableFunc(all, func(a, b batchctx.Verdict) int { return b.At.Compare(a.At) })
	if s.Query != "" {
		all = p.search(all, s.Query)
	}
	all = slices.DeleteFunc(all, func(v batchctx.Verdict) bool { return s.List != "" && v.Bot != (s.List == "bot") })
	from, _ := strconv.Atoi(p.r.FormValue("from")) // Anything else is the start.
	if from < 0 || from >= len(all) {
		from = 0
	}
	if all = all[from:]; len(all) > peopleSize {
		all, s.Next = all[:peopleSize], from+peopleSize
	}
	s.Rows = p.named(all)
	return p.render("people", s)
}

// refusedForTheirLabel returns the accounts that the known-bot guard has lately kept
// a write from, although the ledger has no verdict on them.
func (p *page) refusedForTheirLabel() (labelled []batchctx.Verdict, err error) {
	read, met := 0, map[syntax.DID]bool{}
	for r, err := range p.Ledger.Newest(p.ctx, ledgerfile.Filter{State: ledgerfile.Refused}) {
		if read++; err != nil || read > refusalsRead {
			return labelled, err
		}
		var refusals []batchctx.Violation
		for _, it := range r.Items {
			refusals = append(refusals, it.Draft.Refusals...)
		}
		refusals = slices.DeleteFunc(refusals, func(v batchctx.Violation) bool { return v.Guard != guards.KnownBot{}.Name() })
		for _, who := range preview.PeopleIn(preview.Findings(refusals)) {
			known, err := p.Ledger.Person(p.ctx, r.Account, who.DID)
			if err != nil {
				return nil, err
			}
			if known.Verdict == nil && !met[who.DID] {
				labelled, met[who.DID] = append(labelled, selfLabel(who.DID, r.Sealed)), true
			}
		}
	}
	return labelled, nil
}

// named returns a listing for each verdict, and looks up the first maxNamed.
func (p *page) named(all []batchctx.Verdict) (rows []listing) {
	people := make([]*preview.Person, len(all))
	for i, v := range all {
		people[i] = &preview.Person{DID: v.DID}
		rows = append(rows, listing{v, people[i]})
	}
	p.name(people[:min(len(people), maxNamed)]...)
	return rows
}

// search also finds, by its whole handle, any account that labels itself a bot.
func (p *page) search(all []batchctx.Verdict, query string) (found []batchctx.Verdict) {
	did := p.accountNamed(query)
	for _, l := range p.named(all) {
		if l.DID == did || strings.Contains(strings.ToLower(fmt.Sprintln(l.DID, l.Person, l.Person.Name, l.Reason)), strings.ToLower(query)) {
			found = append(found, l.Verdict)
		}
	}
	isListed := slices.ContainsFunc(found, func(v batchctx.Verdict) bool { return v.DID == did && v.Bot })
	if did != "" && !isListed && p.labelsItself(did) {
		found = append(found, selfLabel(did, p.Ledger.Now()))
	}
	return found
}

// labelsItself reports whether did's own label is what makes the guard take it for a bot.
func (p *page) labelsItself(did syntax.DID) bool {
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	verdict, err := guardedxrpc.KnownBot(ctx, p.Account.Client, did.String())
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
	err = p.Account.Client.Get(ctx, method, map[string]any{parameter: account.String()}, &found)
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

// addPerson takes an account that was typed, or the DID of one that is being put back.
func (p *page) addPerson() error {
	list, ok := lists[p.typed("list")]
	if !ok {
		return errBadForm
	}
	did, err := syntax.ParseDID(p.typed("did"))
	if err != nil {
		did, err = p.findAccount(p.typed("account"))
	}
	if err != nil {
		return p.tell(p.back(), news{Typed: p.r.PostForm, Problems: p.problems(err)})
	}
	known, err := p.Ledger.Person(p.ctx, "", did)
	if err != nil {
		return err
	}
	// Someone who is on the list already keeps their reason, unless another is given.
	reason := list.reason
	if p.typed("list") == "bot" && known.Bot() {
		reason = known.Verdict.Reason
	} else if p.typed("list") == "optout" && known.OptOut != nil {
		reason = known.OptOut.Reason
	}
	if err := list.add(p.Ledger, p.ctx, did, cmp.Or(p.typed("reason"), reason)); err != nil {
		return err
	}
	who := preview.Person{DID: did}
	p.name(&who)
	return p.tell(p.back(), news{Notice: fmt.Sprintf("%s is %s. Writes that reach the account are refused.", who, list.status)})
}

// removePerson also allows an account that labels itself a bot.
func (p *page) removePerson() error {
	did, err := syntax.ParseDID(p.typed("did"))
	switch reason := "removed on the owner's page, by " + decider(p.By); {
	case err == nil && p.typed("list") == "bot":
		err = p.Ledger.ClearBot(p.ctx, did, reason)
	case err == nil && p.typed("list") == "optout":
		_, err = p.Ledger.RemoveOptOut(p.ctx, did, reason)
	default:
		err = errBadForm
	}
	if err != nil {
		return err
	}
	known, err := p.Ledger.Person(p.ctx, "", did)
	if err != nil {
		return err
	}
	rest := "and may be reached again."
	if known.OptOut != nil {
		rest = "but is still opted out, and is still left alone."
	} else if known.Bot() || p.labelsItself(did) {
		rest = "but is still taken for a bot, and is still left alone."
	}
	who := preview.Person{DID: did}
	p.name(&who)
	return p.tell(p.back(), news{Notice: fmt.Sprintf("%s is no longer %s, %s", who, lists[p.typed("list")].status, rest), Removed: p.r.PostForm})
}
