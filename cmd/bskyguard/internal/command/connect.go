package command

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"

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

func hasCredentials() bool { return env(envIdentifier) != "" || env(envPassword) != "" }

// host returns the server's URL from the environment. There is no default, so that
// no run reaches a server that nobody chose.
func host() (string, error) {
	if env(envHost) == "" {
		return "", badInput("set $%s to the server to use, such as https://bsky.social", envHost)
	}
	return serverIn(envHost, "https://bsky.social")
}

// serverIn returns the URL in a variable, which may leave out https://.
func serverIn(variable, example string) (string, error) {
	s := env(variable)
	if !strings.Contains(s, "://") {
		s = "https://" + s
	}
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
		return "", badInput("$%s must be a server's URL and no more, such as %s", variable, example)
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
	//bskyguard:unguarded has no session, so it can only read
	return &atclient.APIClient{Host: host, Client: httpClient()}, nil
}

// credentials returns the login that the environment describes. It makes no request.
func (a *app) credentials() (l session.Login, err error) {
	var missing []string
	for _, name := range []string{envHost, envIdentifier, envPassword} {
		if env(name) == "" {
			missing = append(missing, "$"+name)
		}
	}
	if missing != nil {
		return l, badInput("to log in, set %s", plain.List(missing))
	}
	l = session.Login{
		Identifier: strings.TrimPrefix(env(envIdentifier), "@"), Password: env(envPassword),
		Dir: env(envSessions), Client: httpClient(), Warn: func(err error) { a.warn("%v", err) },
	}
	if l.Dir == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return l, badInput("set $%s to a directory to keep the session in: %w", envSessions, err)
		}
		l.Dir = filepath.Join(config, "bskyguard", "sessions")
	}
	if l.Host, err = host(); err != nil {
		return l, err
	}
	plc := session.DefaultPLC(l.Host)
	if env(envPLC) != "" {
		plc, err = serverIn(envPLC, identity.DefaultPLCURL)
	}
	if plc != "" {
		l.Directory = &identity.BaseDirectory{PLCURL: plc}
	}
	return l, err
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
	c := atclient.ResumePasswordSession(s.Data, s.Save)
	c.Host, c.Client = s.PDS, login.Client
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
