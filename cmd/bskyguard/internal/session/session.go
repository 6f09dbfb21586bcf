// Package session keeps a password session between runs of the command, and for
// as long as a server runs, since a PDS allows few logins. It follows the account
// when that moves to another PDS.
package session

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
)

const (
	createSession  = "com.atproto.server.createSession"
	refreshSession = "com.atproto.server.refreshSession"
	deleteSession  = "com.atproto.server.deleteSession"
	getSession     = "com.atproto.server.getSession"

	// mainScope is that of a token from the account's own password, and not an app password.
	mainScope = "com.atproto.access"

	// The shortest and the longest period of Bluesky's limits on logins.
	shortLimit = 5 * time.Minute
	longLimit  = 24 * time.Hour
)

// Errors of [Find] and [Try].
var (
	ErrNoAccount     = errors.New("there is no account")
	ErrMainPassword  = errors.New("that is the account's main password, with which the account could be taken over")
	ErrWrongPassword = errors.New("the server did not accept that password")
)

// A Login says where and as whom to log in, and where to keep the session.
type Login struct {
	Host       string // a URL with no trailing slash
	Identifier string
	Password   string

	Dir    string
	Client *http.Client
	// Directory has the account's DID document, which names its PDS. If it is
	// nil, the PDS stays the one that the first login named.
	Directory identity.Resolver
}

// A Session is a server's answer to createSession, refreshSession or getSession.
type Session struct {
	DID            syntax.DID `json:"did,omitempty"`
	Handle         string     `json:"handle"`
	EmailConfirmed bool       `json:"emailConfirmed"`
	AccessToken    string     `json:"accessJwt"`
	RefreshToken   string     `json:"refreshJwt"`
	// PDS is the account's own server, which need not be the login host. Only it serves chat.
	PDS string `json:"-"`
}

// DefaultPLC returns the directory of the public network, or "" for a host that
// cannot be part of it: one without TLS, without a domain name, or with a name
// that is reserved for tests and local use.
func DefaultPLC(host string) string {
	u, err := url.Parse(host)
	if err != nil || u.Scheme != "https" {
		return ""
	}
	name, err := syntax.ParseHandle(u.Hostname())
	if err != nil || !name.AllowedTLD() || name.TLD() == "test" {
		return ""
	}
	return identity.DefaultPLCURL
}

// Find returns an account's DID and its PDS. It accepts a PDS without TLS only if
// plainHTTP is set, as for a network on one machine.
func Find(ctx context.Context, directory identity.Resolver, account syntax.AtIdentifier, plainHTTP bool) (did syntax.DID, pds string, err error) {
	did, handle := account.DID(), account.Handle()
	if did == "" {
		did, err = directory.ResolveHandle(ctx, handle)
	}
	var doc *identity.DIDDocument
	if err == nil {
		doc, err = directory.ResolveDID(ctx, did)
	}
	if errors.Is(err, identity.ErrHandleNotFound) || errors.Is(err, identity.ErrHandleReservedTLD) || errors.Is(err, identity.ErrDIDNotFound) {
		return "", "", fmt.Errorf("%w %s", ErrNoAccount, account)
	}
	if err != nil {
		return "", "", fmt.Errorf("finding the server of %s: %w", account, err)
	}

	// Anyone can point a domain at someone else's DID, so the account must agree.
	id := identity.ParseIdentity(doc)
	if declared, _ := id.DeclaredHandle(); handle != "" && declared != handle.Normalize() {
		return "", "", fmt.Errorf("%w %s: that name leads to %s, which has another handle", ErrNoAccount, account, did)
	}
	if pds = pdsIn(doc, plainHTTP); pds == "" {
		return "", "", fmt.Errorf("%w %s with a server that has TLS", ErrNoAccount, account)
	}
	return did, pds, nil
}

// pdsIn returns the server that a DID document names, or "".
func pdsIn(doc *identity.DIDDocument, plainHTTP bool) string {
	id := identity.ParseIdentity(doc)
	endpoint := strings.TrimRight(id.PDSEndpoint(), "/")
	if strings.HasPrefix(endpoint, "https://") || strings.HasPrefix(endpoint, "http://") && plainHTTP {
		return endpoint
	}
	return ""
}

// allowsPlainHTTP is true only if the login host has no TLS either, so that a
// password or a token that was meant for TLS is never sent without it.
func (l Login) allowsPlainHTTP() bool { return strings.HasPrefix(l.Host, "http://") }

// Try finds out whether a Login has an app password that works. It keeps nothing, and
// ends the session that it returns.
func Try(ctx context.Context, l Login) (Session, error) {
	s, err := l.sendPassword(ctx, l.Host, l.Identifier)
	switch name := refusalIn(err).Name; {
	case name == "AuthFactorTokenRequired":
		return Session{}, ErrMainPassword
	case name == "AuthenticationRequired":
		return Session{}, ErrWrongPassword
	case err != nil:
		return Session{}, fmt.Errorf("logging in to %s: %w", l.Host, err)
	}
	_, _ = l.ask(ctx, l.Host, deleteSession, s.RefreshToken, http.NoBody) // Nobody keeps its tokens.

	claims := jwt.MapClaims{}
	_, _, _ = jwt.NewParser().ParseUnverified(s.AccessToken, claims) // A token need not be a JWT.
	if claims["scope"] == mainScope {
		return Session{}, ErrMainPassword
	}
	s.PDS = cmp.Or(s.PDS, l.Host)
	return s, nil
}

func (l Login) sendPassword(ctx context.Context, host, identifier string) (Session, error) {
	body, _ := json.Marshal(map[string]string{"identifier": identifier, "password": l.Password}) // Strings always can be.
	return l.ask(ctx, host, createSession, "", bytes.NewReader(body))
}

// ask calls a method about the session, as a query if body is nil. indigo's clients
// will not do, since their errors leave out when a limit ends.
func (l Login) ask(ctx context.Context, host, method, token string, body io.Reader) (s Session, err error) {
	verb := http.MethodPost
	if body == nil {
		verb = http.MethodGet
	}
	req, err := http.NewRequestWithContext(ctx, verb, host+"/xrpc/"+method, body)
	if err != nil {
		return s, err
	}
	if token == "" {
		req.Header.Set("Content-Type", "application/json")
	} else {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := l.Client.Do(req)
	if err != nil {
		return s, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, lookup.MaxResponse))
	if err != nil {
		return s, err
	}
	if resp.StatusCode == http.StatusOK {
		var described struct{ DIDDoc identity.DIDDocument }
		_ = json.Unmarshal(data, &described) // A server need not send one.
		s.PDS = pdsIn(&described.DIDDoc, l.allowsPlainHTTP())
		err := json.Unmarshal(data, &s)
		return s, err
	}

	denial := lookup.ReadDenial(resp, data, req.Header)
	r := &refusal{APIError: atclient.APIError{StatusCode: denial.Status, Name: denial.Name, Message: denial.Message}}
	if denial.Status == http.StatusTooManyRequests {
		wait := shortLimit
		if seconds, err := strconv.Atoi(denial.Header.Get("Retry-After")); err == nil {
			wait = min(time.Duration(seconds)*time.Second, longLimit)
		}
		r.Until = time.Now().Add(wait)
		r.Message = "try again at " + plain.Time(r.Until)
	}
	return s, r
}

// A refusal is any answer but 200.
type refusal struct {
	atclient.APIError
	Until time.Time // when the limit of a 429 ends
}

func (r *refusal) Unwrap() error { return &r.APIError }

// refusalIn returns a zero refusal if err has none.
func refusalIn(err error) *refusal {
	r, _ := errors.AsType[*refusal](err)
	return cmp.Or(r, new(refusal))
}

// needsLogin reports whether err says that the server no longer accepts the
// session. After any other error, such as an outage, a login would only use up
// one of the few that are allowed.
func needsLogin(err error) bool {
	status := refusalIn(err).StatusCode
	return status == http.StatusBadRequest || status == http.StatusUnauthorized
}

// inTrouble reports whether err is the network's fault or the server's.
func inTrouble(err error) bool {
	return refusalIn(err).StatusCode >= http.StatusInternalServerError || errors.As(err, new(*url.Error))
}
