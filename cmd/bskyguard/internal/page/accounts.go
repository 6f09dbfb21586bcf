package page

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An Account is one that the page is logged in to.
type Account struct {
	// Client is guarded with the ledger, and has no policy of its own, so that an edit
	// is judged under the policy that its draft was sealed with.
	Client *atclient.APIClient
	Login  *session.Keeper
	// Wake tells the sender that there may be something to send.
	Wake func()
	// Policy is the gateway's. It is nil if no agent is served, and the page then
	// shows the policy of the newest batch.
	Policy *policy.Live

	lookups *lookups
}

func (a *Account) did() syntax.DID { return *a.Client.AccountDID }

// find returns the account with a handle or DID, or nil.
func (s *site) find(name string) *Account {
	for _, a := range s.Accounts {
		if did, handle := a.Login.Account(); name == did.String() || strings.EqualFold(strings.TrimPrefix(name, "@"), handle) {
			return a
		}
	}
	return nil
}

// serves is false for an account whose own program only shares the ledger.
func (s *site) serves(did syntax.DID) bool { return s.find(did.String()) != nil }

// anyAccount returns the first account whose login works, if there is one.
func (s *site) anyAccount() *Account {
	return s.Accounts[max(0, slices.IndexFunc(s.Accounts, func(a *Account) bool { return a.Login.Health() == nil }))]
}

// accountOf returns the account to act with on a draft of did's. For one that is not
// served that is the screen's, which can at least read.
func (p *page) accountOf(did syntax.DID) *Account {
	if a := p.find(did.String()); a != nil {
		return a
	}
	return p.Account
}

var errNoAccount = &problem{http.StatusNotFound, "That account is not served here", "It may have been removed. Nothing was changed."}

// narrow keeps the page to the account that its address names, if any. A form goes by
// the address of the screen that it came from.
func (p *page) narrow(r *http.Request) error {
	name := local(here(r)).Query().Get("account")
	if name == "" {
		return nil
	}
	a := p.find(name)
	if a == nil {
		return errNoAccount
	}
	p.Account, p.only = a, a.did()
	return nil
}

// shows reports whether the screen is for an account.
func (p *page) shows(account syntax.DID) bool { return p.only == "" || p.only == account }

// shown returns those of receipts that the screen is for.
func (p *page) shown(receipts []ledgerfile.Receipt) []ledgerfile.Receipt {
	return slices.DeleteFunc(slices.Clone(receipts), func(r ledgerfile.Receipt) bool { return !p.shows(r.Account) })
}

// nameOf returns an account's handle, or its DID if it is not served.
func (s *site) nameOf(did syntax.DID) string {
	a := s.find(did.String())
	if a == nil {
		return did.String()
	}
	_, handle := a.Login.Account()
	return "@" + handle
}

// An accountView is what every screen says of an account.
type accountView struct {
	DID          syntax.DID
	Name         string
	LoginFailure *session.Failure
	PolicyFault  []string // the lines of what is wrong with its policy file
}

func (s *site) accountViews() (all []accountView) {
	for _, a := range s.Accounts {
		v := accountView{DID: a.did(), Name: s.nameOf(a.did())}
		v.LoginFailure, _ = errors.AsType[*session.Failure](a.Login.Health())
		if a.Policy != nil {
			if fault := a.Policy.Fault(); fault != nil {
				v.PolicyFault = strings.Split(preview.Clip(fault.Err.Error()), "\n")
			}
		}
		all = append(all, v)
	}
	return all
}

// troubles changes when a login or a policy file fails or recovers.
func (s *site) troubles() (all string) {
	for i, v := range s.accountViews() {
		if v.LoginFailure != nil || v.PolicyFault != nil {
			all += fmt.Sprintf("%d.%t.%t-", i, v.LoginFailure != nil, v.PolicyFault != nil)
		}
	}
	return all
}

// Several reports whether screens must say which account they mean.
func (f frame) Several() bool { return len(f.Accounts) > 1 }

// Link returns the address of a screen that is narrowed as this one is. query holds
// names and values in turn.
func (f frame) Link(path string, query ...any) string {
	values := url.Values{}
	for pair := range slices.Chunk(append([]any{"account", f.Only}, query...), 2) {
		values.Del(fmt.Sprint(pair[0]))
		if value := fmt.Sprint(pair[1]); value != "" {
			values.Set(fmt.Sprint(pair[0]), value)
		}
	}
	return (&url.URL{Path: path, RawQuery: values.Encode()}).String()
}

// Path is Here with no query.
func (f frame) Path() string { return local(f.Here).Path }
