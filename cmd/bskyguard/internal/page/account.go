package page

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/policy"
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

	source preview.Source
}

// DID identifies the account.
func (a *Account) DID() syntax.DID { return *a.Client.AccountDID }

// Handle returns the account's handle, without an @.
func (a *Account) Handle() string {
	_, handle := a.Login.Account()
	return handle
}

// Failure returns what is wrong with the login, or nil.
func (a *Account) Failure() *session.Failure {
	failure, _ := errors.AsType[*session.Failure](a.Login.Health())
	return failure
}

// find returns the account with a handle or DID, or nil. One whose own program only
// shares the ledger is not found.
func (s *site) find(name string) *Account {
	for _, a := range s.Accounts {
		if name == a.DID().String() || strings.EqualFold(strings.TrimPrefix(name, "@"), a.Handle()) {
			return a
		}
	}
	return nil
}

// accountOf returns the account to act with on a draft of did's. For one that is not
// served that is the screen's, which can at least read.
func (p *page) accountOf(did syntax.DID) *Account { return cmp.Or(p.find(did.String()), p.Account) }

// from names an account by its handle, or by its DID if it is not served. It returns
// "" for the only account that is served, which needs no naming.
func (s *site) from(did syntax.DID) string {
	switch a := s.find(did.String()); {
	case a == nil:
		return did.String()
	case len(s.Accounts) > 1:
		return "@" + a.Handle()
	}
	return ""
}

// shows reports whether the screen is for an account.
func (p *page) shows(account syntax.DID) bool { return p.Only == "" || p.Only == account }

// name completes people of whom only the DID is known.
func (p *page) name(people ...*preview.Person) {
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	p.Account.source.Name(ctx, people...)
}
