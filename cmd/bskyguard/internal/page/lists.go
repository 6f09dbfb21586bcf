package page

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A list is one of the two ways to keep the agent from someone.
type list struct {
	key    string
	reason string // recorded if the owner gives none
	status string // of someone who is on it, as in "@x is opted out"
	add    func(*ledgerfile.Ledger, context.Context, syntax.DID, string) error
	remove func(*ledgerfile.Ledger, context.Context, syntax.DID, string) error
}

var lists = map[string]list{
	"bot": {"bot", "the account is a bot", "marked as a bot", (*ledgerfile.Ledger).MarkBot, (*ledgerfile.Ledger).ClearBot},
	"optout": {
		"optout", "the account asked to be left alone", "opted out", (*ledgerfile.Ledger).OptOut,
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

// entryOn returns did's line on l, or nil. Its person has no name yet.
func (p *page) entryOn(ctx context.Context, l list, did syntax.DID) (*listing, error) {
	known, err := p.Ledger.Person(ctx, did)
	switch {
	case err != nil:
		return nil, err
	case l.key == "bot" && known.Bot():
		return botListing(*known.Verdict), nil
	case l.key == "optout" && known.OptOut != nil:
		return optOutListing(*known.OptOut), nil
	}
	return nil, nil
}

func (p *page) person(ctx context.Context, did syntax.DID) preview.Person {
	who := preview.Person{DID: did}
	p.lookups.names(ctx, []*preview.Person{&who})
	return who
}

// putOn records nothing for someone who is on l already, unless the reason is a new
// one. The caller holds p.deciding.
func (p *page) putOn(ctx context.Context, l list, did syntax.DID, reason string) (notice string, err error) {
	entry, err := p.entryOn(ctx, l, did)
	if err != nil {
		return "", err
	}
	who := p.person(ctx, did)
	switch {
	case entry == nil:
		notice = fmt.Sprintf("%s is %s. Writes that reach the account are refused.", who, l.status)
	case reason == "" || reason == entry.Reason:
		return fmt.Sprintf("%s was %s already.", who, l.status), nil
	default:
		notice = fmt.Sprintf("%s was %s already, and has your new reason.", who, l.status)
	}
	return notice, l.add(p.Ledger, ctx, did, cmp.Or(reason, l.reason))
}

// findAccount returns the DID of an account as a person typed it. Its error is a sentence.
func (p *page) findAccount(ctx context.Context, typed string) (syntax.DID, error) {
	account, err := plain.ParseAccount(typed)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var found struct{ Did string }
	if account.IsDID() {
		err = p.Client.Get(ctx, "app.bsky.actor.getProfile", map[string]any{"actor": account.String()}, &found)
	} else if out, failure := atproto.IdentityResolveHandle(ctx, p.Client, account.String()); failure == nil {
		found.Did = out.Did
	} else {
		err = failure
	}
	answer, answered := errors.AsType[*atclient.APIError](err)
	switch {
	case err == nil:
		return syntax.ParseDID(found.Did)
	case answered && strings.HasPrefix(answer.Name, "Account") && account.IsDID(): // It is deactivated, and may come back.
		return account.AsDID()
	case answered && answer.StatusCode == http.StatusBadRequest && account.IsDID():
		return "", fmt.Errorf("no account has the DID %s", account)
	case answered && answer.StatusCode == http.StatusBadRequest:
		return "", fmt.Errorf("no account has the handle %s", account)
	}
	return "", errors.New("the server did not say whether there is such an account, so nothing was changed; try again")
}

// addPerson takes an account that was typed, or the DID of one that is being put back.
func (p *page) addPerson(w http.ResponseWriter, r *http.Request) error {
	l, ok := lists[r.PostFormValue("list")]
	if !ok {
		return errBadForm
	}
	did, err := syntax.ParseDID(r.PostFormValue("did"))
	if err != nil {
		did, err = p.findAccount(r.Context(), r.PostFormValue("account"))
	}
	if err != nil {
		typed := url.Values{"account": r.PostForm["account"], "list": r.PostForm["list"], "reason": r.PostForm["reason"]}
		return p.tell(w, r, back(r), news{Typed: typed, Problems: problemOf(capital(err.Error()) + ".")})
	}
	p.deciding.Lock()
	defer p.deciding.Unlock()
	notice, err := p.putOn(r.Context(), l, did, strings.TrimSpace(r.PostFormValue("reason")))
	if err != nil {
		return err
	}
	return p.tell(w, r, back(r), news{Notice: notice})
}

// removePerson also allows an account that labels itself a bot.
func (p *page) removePerson(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	l, ok := lists[r.PostFormValue("list")]
	did, err := syntax.ParseDID(r.PostFormValue("did"))
	if !ok || err != nil {
		return errBadForm
	}
	p.deciding.Lock()
	defer p.deciding.Unlock()
	entry, err := p.entryOn(ctx, l, did)
	if err != nil {
		return err
	}
	if entry == nil && l.key == "bot" && p.labelsItself(ctx, did) {
		entry = selfLabelListing(did, p.Ledger.Now())
	}
	if entry == nil {
		return p.tell(w, r, back(r), news{Notice: fmt.Sprintf("%s is not %s, so nothing was done.", p.person(ctx, did), l.status)})
	}
	if err := l.remove(p.Ledger, ctx, did, "removed on the owner's page, by "+p.subject()); err != nil {
		return err
	}
	notice, err := p.wordRemoval(ctx, l, did)
	if err != nil {
		return err
	}
	entry.Removed = true
	to := back(r)
	to.Fragment = "removed"
	return p.tell(w, r, to, news{Notice: notice, Unlisted: entry})
}

func (p *page) wordRemoval(ctx context.Context, l list, did syntax.DID) (string, error) {
	known, err := p.Ledger.Person(ctx, did)
	if err != nil {
		return "", err
	}
	notice := fmt.Sprintf("%s is no longer %s", p.person(ctx, did), l.status)
	switch {
	case known.OptOut != nil:
		return notice + ", but is still opted out, and is still left alone.", nil
	case known.Bot():
		return notice + ", but is still marked as a bot, and is still left alone.", nil
	case p.labelsItself(ctx, did):
		return notice + ", but labels itself a bot, and is still left alone.", nil
	}
	return notice + ", and may be reached again.", nil
}

// labelsItself reports whether did's own label is what makes the guard take it for a bot.
func (p *page) labelsItself(ctx context.Context, did syntax.DID) bool {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	verdict, err := guardedxrpc.KnownBot(ctx, p.Client, did.String())
	return err == nil && verdict.Bot && verdict.Count == 0
}
