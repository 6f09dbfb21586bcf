package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// The environment says where to connect and as whom. It never sets policy.
const (
	envHost       = "BSKYGUARD_HOST"
	envIdentifier = "BSKYGUARD_IDENTIFIER"
	envPassword   = "BSKYGUARD_PASSWORD"
	envSessions   = "BSKYGUARD_SESSIONS"
	envPLC        = "BSKYGUARD_PLC"
)

const (
	requestTimeout = 2 * time.Minute // includes the guard's retries
	maxLookups     = 8               // handles that are resolved at once
)

func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func hasCredentials() bool {
	s, _ := setUp() // The login reports it.
	return env(envIdentifier) != "" || env(envPassword) != "" || len(s.Accounts) > 0
}

// host returns the URL of the server in the environment, or else of the first account
// that was set up. There is no default, so that no run reaches a server that nobody chose.
func host() (string, error) {
	if env(envHost) != "" {
		return serverURL("$"+envHost, env(envHost), "https://bsky.social")
	}
	s, err := setUp()
	if len(s.Accounts) == 0 {
		return "", cmp.Or(err, badInput("set $%s to the server to use, such as https://bsky.social", envHost))
	}
	return s.Accounts[0].Host, nil
}

// serverURL returns the URL in a setting, which may leave out https://.
func serverURL(setting, s, example string) (string, error) {
	s = strings.TrimSpace(s)
	if !strings.Contains(s, "://") {
		s = "https://" + s
	}
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
		return "", badInput("%s must be a server's URL and no more, such as %s", setting, example)
	}
	return u.Scheme + "://" + strings.ToLower(u.Host), nil
}

// httpClient follows no redirect, which could take the password elsewhere.
func httpClient() *http.Client {
	return &http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// publicClient reads what needs no login.
func publicClient() (*atclient.APIClient, error) {
	host, err := host()
	if err != nil {
		return nil, err
	}
	return publicClientAt(host), nil
}

func publicClientAt(host string) *atclient.APIClient {
	//bskyguard:unguarded has no session, so it can only read
	return &atclient.APIClient{Host: host, Client: httpClient()}
}

// accountInVariables returns the account that the environment describes. Its Handle is
// any identifier, and its DID is not known until it logs in.
func accountInVariables() (account home.Account, err error) {
	var missing []string
	for _, name := range []string{envHost, envIdentifier, envPassword} {
		if env(name) == "" {
			missing = append(missing, "$"+name)
		}
	}
	if missing != nil {
		return account, badInput("to log in, set %s, or run: bskyguard setup HANDLE", plain.List(missing))
	}
	account = home.Account{Handle: strings.TrimPrefix(env(envIdentifier), "@"), AppPassword: env(envPassword)}
	account.Host, err = host()
	return account, err
}

// isSetUp is false for the account in the variables, and for a demo's.
func isSetUp(account home.Account) bool { return account.DID != "" }

// sessionsDir returns "" if there is no place for them.
func (a *app) sessionsDir() string {
	if a.demo != nil {
		return a.demo.Dir
	}
	return cmp.Or(env(envSessions), homeDir().Sessions())
}

// loginOf makes no request.
func (a *app) loginOf(account home.Account) (l session.Login, err error) {
	l = session.Login{
		Host: account.Host, Identifier: cmp.Or(account.DID.String(), account.Handle), Password: account.AppPassword,
		Dir: a.sessionsDir(), Client: httpClient(),
	}
	if l.Dir == "" {
		return l, badInput("set $%s to a directory to keep the session in", envSessions)
	}
	plc := session.DefaultPLC(l.Host)
	if env(envPLC) != "" && a.demo == nil {
		plc, err = serverURL("$"+envPLC, env(envPLC), identity.DefaultPLCURL)
	}
	if plc != "" {
		l.Directory = &identity.BaseDirectory{PLCURL: plc}
	}
	return l, err
}

// credentials returns the login of the account that the run is for.
func (a *app) credentials() (session.Login, error) {
	account, err := a.account()
	if err != nil {
		return session.Login{}, err
	}
	return a.loginOf(account)
}

func (a *app) errOtherAccount() error {
	return badInput("--account names %s, but $%s is another account", a.named, envIdentifier)
}

// connect returns a client that is logged in and guarded with a.ledger.
func (a *app) connect(ctx context.Context, policy ...guardedxrpc.Option) (*atclient.APIClient, error) {
	login, err := a.credentials()
	if err != nil {
		return nil, err
	}
	defer a.progress("logging in").stop()
	s, err := session.Open(ctx, login)
	if err != nil {
		return nil, loginError(err)
	}
	c := s.Client()
	c.Client.Timeout = requestTimeout
	if a.named != "" && !a.shows(*c.AccountDID) {
		return nil, a.errOtherAccount()
	}
	return guardedxrpc.WrapAPI(c, append(policy, guardedxrpc.WithLedger(a.ledger), guardedxrpc.WithSecrets(login.Password))...), nil
}

// loginError adds to the error of a login what to do about it.
func loginError(err error) error {
	if _, disk := errors.AsType[*os.PathError](err); disk {
		return fmt.Errorf("%w; set $%s to a directory that can be written", err, envSessions)
	}
	return transient(err)
}

// transient marks a request's error as worth another try, unless the server
// turned the request down.
func transient(err error) error {
	if turnedDown(err) {
		return err
	}
	return exitError{err, exitTryAgain}
}

// turnedDown reports whether err is an answer that the same request would get
// again: any below 500 but a 429.
func turnedDown(err error) bool {
	e, ok := errors.AsType[*atclient.APIError](err)
	return ok && e.StatusCode < http.StatusInternalServerError && e.StatusCode != http.StatusTooManyRequests
}
