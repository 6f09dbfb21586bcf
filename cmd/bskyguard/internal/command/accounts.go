package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// The environment says where to connect and as whom. It never sets policy.
const (
	envHome          = "BSKYGUARD_HOME"
	envSessions      = "BSKYGUARD_SESSIONS"
	envPLC           = "BSKYGUARD_PLC"
	envHost          = "BSKYGUARD_HOST"
	envIdentifier    = "BSKYGUARD_IDENTIFIER"
	envPassword      = "BSKYGUARD_PASSWORD"
	envAgentPassword = "BSKYGUARD_AGENT_PASSWORD"
	envOwnerPassword = "BSKYGUARD_OWNER_PASSWORD"
	envNotify        = "BSKYGUARD_NOTIFY"
)

const (
	requestTimeout = 2 * time.Minute // includes the guard's retries
	// The owner who waits at a prompt can decide without a login.
	previewLoginTimeout = 10 * time.Second

	exampleHost  = "https://bsky.social"
	noSuchHandle = "no account has the handle "
)

// An environment has the variables by name. A demo has one of its own.
type environment map[string]string

func readEnvironment() environment {
	env := environment{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = strings.TrimSpace(value)
	}
	if config, err := os.UserConfigDir(); err == nil && env[envHome] == "" { // A service may have none.
		env[envHome] = filepath.Join(config, "bskyguard")
	}
	return env
}

func (env environment) home() home.Dir { return home.Dir(env[envHome]) }

// sessions returns the folder of the logins and of the visits to the page, or "".
func (env environment) sessions() string { return cmp.Or(env[envSessions], env.home().Sessions()) }

// readSettings reads what setup wrote, unless the variables describe an account, and
// checks the directory's URL. A fault in either is kept in a.settingsErr.
func (a *app) readSettings() {
	if a.env[envIdentifier] == "" {
		a.settings, a.settingsErr = a.env.home().Settings()
	}
	if a.env[envPLC] != "" {
		plc, err := serverURL("$"+envPLC, a.env[envPLC], identity.DefaultPLCURL)
		a.env[envPLC], a.settingsErr = cmp.Or(plc, a.env[envPLC]), cmp.Or(a.settingsErr, err)
	}
}

// isSetUp is false for the account that the variables describe. Its Handle is any identifier,
// it has no policy of its own, and its DID is not known until it logs in.
func isSetUp(account home.Account) bool { return account.DID != "" }

// host returns the URL of the server in the variables, or else of the first account
// that was set up. There is no default, so that no run reaches a server that nobody chose.
func (a *app) host() (string, error) {
	if a.env[envHost] != "" {
		return serverURL("$"+envHost, a.env[envHost], exampleHost)
	}
	if len(a.settings.Accounts) == 0 {
		return "", cmp.Or(a.settingsErr, badInput("set $%s to the server to use, such as %s", envHost, exampleHost))
	}
	return a.settings.Accounts[0].Host, nil
}

// chooseAccount keeps the run to the account that --account names.
func (a *app) chooseAccount(ctx context.Context, typed string) (err error) {
	a.accountGiven = true
	id, err := plain.ParseAccount(typed)
	if err != nil {
		return badInput("--account: %w", err)
	}
	// A DID need not have been set up: a Go agent on the same ledger may write as it.
	if !id.IsDID() && len(a.settings.Accounts) > 0 {
		account, err := a.settings.Find(id.String())
		a.only = account.DID
		return err
	}
	a.only, err = a.resolveAccount(ctx, typed)
	return err
}

// shows reports whether the run is for an account.
func (a *app) shows(account syntax.DID) bool { return a.only == "" || a.only == account }

// checkLoggedInAs is for the account in the variables, which may not be that of --account.
func (a *app) checkLoggedInAs(account syntax.DID) error {
	if a.accountGiven && !a.shows(account) {
		return badInput("--account names %s, but $%s is another account", a.only, envIdentifier)
	}
	return nil
}

// accounts returns the accounts that can be logged in to; of those that were set up,
// just the one with a DID, if that is not "". It makes no request.
func (a *app) accounts(did syntax.DID) ([]home.Account, error) {
	switch setUp := len(a.settings.Accounts) > 0; {
	case a.settingsErr != nil, setUp && did == "":
		return a.settings.Accounts, a.settingsErr
	case setUp:
		account, err := a.settings.Find(did.String())
		return []home.Account{account}, err
	case a.env.sessions() == "":
		return nil, badInput("set $%s to a directory to keep the session in", envSessions)
	}
	missing := slices.DeleteFunc([]string{"$" + envHost, "$" + envIdentifier, "$" + envPassword}, func(name string) bool { return a.env[name[1:]] != "" })
	if len(missing) > 0 {
		return nil, badInput("to log in, set %s, or run: bskyguard setup HANDLE", plain.List(missing))
	}
	host, err := a.host()
	return []home.Account{{Host: host, Handle: strings.TrimPrefix(a.env[envIdentifier], "@"), AppPassword: a.env[envPassword]}}, err
}

// account is accounts for a command that can act for only one.
func (a *app) account(did syntax.DID) (home.Account, error) {
	all, err := a.accounts(did)
	if err != nil {
		return home.Account{}, err
	}
	if len(all) > 1 {
		return home.Account{}, badInput("say with --account which account is meant; there are %s", plain.List(all))
	}
	return all[0], nil
}

// eachAccount calls do for every account that the run is for, with what connect takes. One that
// fails stops no other.
func (a *app) eachAccount(do func(syntax.DID) error) error {
	all, err := a.accounts(a.only)
	if err != nil {
		return err
	}
	var errs []error
	for _, account := range all {
		err := do(account.DID)
		if err != nil && len(all) > 1 {
			err = fmt.Errorf("%s: %w", account, err)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// personOf gives an account its handle, if it was set up.
func (a *app) personOf(did syntax.DID) preview.Person {
	account, _ := a.settings.Find(did.String()) // The DID will do.
	return preview.Person{DID: did, Handle: account.Handle}
}

// httpClient follows no redirect, which could take the password elsewhere.
func httpClient() *http.Client {
	return &http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func publicClient(host string) *atclient.APIClient {
	//bskyguard:unguarded has no session, so it can only read
	return &atclient.APIClient{Host: host, Client: httpClient()}
}

// loginOf makes no request.
func (a *app) loginOf(account home.Account) session.Login {
	l := session.Login{
		Host: account.Host, Identifier: cmp.Or(account.DID.String(), account.Handle), Password: account.AppPassword,
		Dir: a.env.sessions(), Client: httpClient(),
	}
	if plc := cmp.Or(a.env[envPLC], session.DefaultPLC(l.Host)); plc != "" {
		l.Directory = &identity.BaseDirectory{PLCURL: plc}
	}
	return l
}

// loginError adds to the error of a login what to do about it.
func loginError(err error) error {
	if _, disk := errors.AsType[*os.PathError](err); disk {
		return fmt.Errorf("%w; set $%s to a directory that can be written", err, envSessions)
	}
	return transient(err)
}

// connect returns a client that is logged in to the account that [app.account] finds
// for did, and is guarded with a.ledger.
func (a *app) connect(ctx context.Context, did syntax.DID, policy ...guardedxrpc.Option) (*atclient.APIClient, error) {
	account, err := a.account(did)
	if err != nil {
		return nil, err
	}
	s, err := session.Open(ctx, a.loginOf(account))
	if err != nil {
		return nil, loginError(err)
	}
	c := s.Client()
	c.Client.Timeout = requestTimeout
	return a.guard(c, account, policy...), a.checkLoggedInAs(*c.AccountDID)
}

func (a *app) guard(c *atclient.APIClient, account home.Account, policy ...guardedxrpc.Option) *atclient.APIClient {
	return guardedxrpc.WrapAPI(c, append(policy,
		guardedxrpc.WithLedger(a.ledger), guardedxrpc.WithSecrets(account.AppPassword), guardedxrpc.WithWriteLimits(a.hourlyPoints, a.dailyPoints),
	)...)
}

// previews returns the source of what an account's drafts answer. It logs in if it
// can, at most once, and otherwise reads what is public.
func (a *app) previews(ctx context.Context, did syntax.DID) *preview.Source {
	return &preview.Source{Client: sync.OnceValues(func() (*atclient.APIClient, error) {
		if _, err := a.account(did); err == nil {
			ctx, cancel := context.WithTimeout(ctx, previewLoginTimeout)
			defer cancel()
			c, err := a.connect(ctx, did)
			if err == nil {
				return c, nil
			}
			a.warn("going on without a login: %v", err)
		}
		host, err := a.host()
		if err != nil {
			a.warn("nothing can be fetched: %v", err)
			return nil, err
		}
		return publicClient(host), nil
	})}
}

// resolveAccount returns the DID of an account as a person typed it.
func (a *app) resolveAccount(ctx context.Context, typed string) (syntax.DID, error) {
	id, err := plain.ParseAccount(typed)
	if err != nil {
		return "", badInput("%w", err)
	}
	did, err := a.resolve(ctx, id, "")
	if did == "" && err == nil {
		return "", badInput("%s%s", noSuchHandle, id)
	}
	return did, err
}

// resolve asks a host, or if that is "" the usual one, for the DID of a handle. It returns
// "" and no error if the host knows no such handle.
func (a *app) resolve(ctx context.Context, id syntax.AtIdentifier, host string) (did syntax.DID, err error) {
	if id.IsDID() {
		return id.AsDID()
	}
	if host == "" {
		if host, err = a.host(); err != nil {
			return "", fmt.Errorf("%s is a handle, and must be resolved: %w", id, err)
		}
	}
	out, err := atproto.IdentityResolveHandle(ctx, publicClient(host), id.String())
	if e, ok := errors.AsType[*atclient.APIError](err); ok && e.StatusCode == http.StatusBadRequest {
		return "", nil
	}
	if err != nil {
		return "", transient(fmt.Errorf("resolving %s: %w", id, err))
	}
	return syntax.ParseDID(out.Did)
}
