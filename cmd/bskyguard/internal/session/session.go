// Package session keeps a password session between runs of the command, and for
// as long as a server runs, since a PDS allows few logins. It follows the account
// when that moves to another PDS.
package session

import (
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
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup/httplookup"
	"github.com/bskyguard/bskyguard/internal/plain"
)

const (
	createSession  = "com.atproto.server.createSession"
	refreshSession = "com.atproto.server.refreshSession"
	deleteSession  = "com.atproto.server.deleteSession"
	getSession     = "com.atproto.server.getSession"

	// directoryTimeout is short, because a run goes on without the directory.
	directoryTimeout = 5 * time.Second
	// The shortest and the longest period of Bluesky's limits on logins.
	shortLimit = 5 * time.Minute
	longLimit  = 24 * time.Hour
)

// remedies has the answers to a login that the same password would get again, and
// what the owner can do about each.
var remedies = map[string]string{
	"AuthenticationRequired":  "the password is wrong or was revoked, so make a new app password",
	"AuthFactorTokenRequired": "this is the main password of an account with two-factor login, and each try emails a code, so use an app password",
	"AccountTakedown":         "the server has taken the account down",
}

// A Login says where and as whom to log in, and where to keep the session.
type Login struct {
	Host       string // a URL with no trailing slash
	Identifier string
	Password   string

	Dir    string
	Client *http.Client
	// Directory has the account's DID document, which names its PDS. If it is
	// nil, the copy of that document in the server's answers is believed.
	Directory identity.Resolver
	// Warn is told if rotated tokens could not be saved. The run can go on.
	Warn func(error)

	// fingerprints, if set, remembers the slow hashes of Password by their salts.
	fingerprints *sync.Map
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

// A Session is a login that the server has just accepted.
type Session struct {
	Data           atclient.PasswordSessionData
	Handle         string
	EmailConfirmed bool
	// PDS is the account's own server, which need not be the login host.
	// Only it serves chat.
	PDS string
	// Save is the callback for atclient.ResumePasswordSession.
	Save atclient.RefreshCallback
}

// Open returns the kept session if it still works, and otherwise logs in. It never
// sends a password that was turned down, nor any before a limit on logins has ended.
// Runs that start together take turns here, so one login or refresh serves all.
//
// Even with an error, the Session's PDS is where the account was last known to be.
func Open(ctx context.Context, l Login) (Session, error) {
	f, err := lockFile(ctx, l)
	if err != nil {
		return Session{}, err
	}
	defer f.unlock()

	o := opening{Login: l, Session: f.read(), file: f}
	err = o.open(ctx)
	s := o.Session
	s.Save = func(_ context.Context, data atclient.PasswordSessionData) {
		if err := f.write(Session{Data: data, PDS: s.PDS}); err != nil {
			l.Warn(err)
		}
	}
	return s, err
}

// An opening is one call of Open. Data.Host is where it logs in: the Login's host,
// until the account has moved. PDS is "" until a server is known to take that
// host's tokens.
type opening struct {
	Login
	Session
	file *file
}

func (o *opening) open(ctx context.Context) error {
	// The directory comes first, since the server that an account has left may be gone.
	if listed := o.listedPDS(ctx); o.movedTo(listed) {
		return o.move(ctx, listed)
	}
	described, err := o.connect(ctx)
	switch {
	case err != nil:
		return err
	case o.PDS == "":
		return o.findPDS(ctx, cmp.Or(o.listedPDS(ctx), described, o.Data.Host))
	case o.Directory == nil && o.movedTo(described):
		return o.move(ctx, described)
	}
	return nil
}

func (o *opening) movedTo(pds string) bool { return o.PDS != "" && pds != "" && pds != o.PDS }

// findPDS follows the first login. If the account's PDS is not the login host, then
// either that host logs in for it, as Bluesky's does, or the account has left.
func (o *opening) findPDS(ctx context.Context, pds string) error {
	if pds != o.Data.Host {
		_, err := o.ask(ctx, pds, getSession, o.Data.AccessToken, nil)
		if needsLogin(err) {
			return o.move(ctx, pds)
		}
		if err != nil {
			return fmt.Errorf("reaching the account's server %s: %w", pds, err)
		}
	}
	o.PDS = pds
	return o.file.write(o.Session)
}

// move logs in to the account's new PDS. The old tokens are dropped first, so that
// no run goes back to the old one if the login fails.
func (o *opening) move(ctx context.Context, pds string) error {
	o.PDS = pds
	o.Data = atclient.PasswordSessionData{AccountDID: o.Data.AccountDID, Host: pds}
	if err := o.file.write(o.Session); err != nil {
		return err
	}
	_, err := o.connect(ctx)
	return err
}

// connect resumes the session, or logs in. It returns the PDS that the server's
// answer names, if any.
func (o *opening) connect(ctx context.Context) (described string, err error) {
	a, err := o.resume(ctx)
	if errors.Is(err, errNoSession) {
		a, err = o.logIn(ctx)
	}
	if err != nil {
		return "", err
	}
	o.Handle, o.EmailConfirmed = a.Handle, a.EmailConfirmed

	var doc identity.DIDDocument
	_ = json.Unmarshal(a.DIDDoc, &doc) // A server need not send one.
	return o.pdsIn(&doc), nil
}

var errNoSession = errors.New("there is no session that the server accepts")

func (o *opening) resume(ctx context.Context) (answer, error) {
	if o.Data.AccessToken == "" {
		return answer{}, errNoSession
	}
	a, err := o.ask(ctx, o.Data.Host, getSession, o.Data.AccessToken, nil)
	if errorName(err) == "ExpiredToken" {
		a, err = o.ask(ctx, o.Data.Host, refreshSession, o.Data.RefreshToken, http.NoBody)
		if err == nil {
			return a, o.keepTokens(a)
		}
	}
	if needsLogin(err) {
		return a, errNoSession
	}
	if err != nil {
		return a, fmt.Errorf("resuming the session on %s: %w", o.Data.Host, err)
	}
	return a, nil
}

func (o *opening) logIn(ctx context.Context) (answer, error) {
	host, identifier := o.Data.Host, o.Identifier
	doing := fmt.Sprintf("logging in to %s as %s", host, identifier)
	if host != o.Host {
		// The new server may know the account by another handle and address.
		identifier = o.Data.AccountDID.String()
		doing = "the account has moved; " + doing
	}
	a, err := o.sendPassword(ctx, host, identifier)
	if remedy, lasts := remedies[errorName(err)]; lasts {
		return a, fmt.Errorf("%s: %w; %s. This password will not be sent again unless you delete %s", doing, err, remedy, o.file.refusalsPath)
	}
	if err != nil {
		return a, fmt.Errorf("%s: %w", doing, err)
	}
	if a.DID == "" {
		return a, fmt.Errorf("%s: the answer names no account", doing)
	}
	if a.DID != o.Data.AccountDID {
		o.Data.AccountDID, o.PDS = a.DID, ""
	}
	return a, o.keepTokens(a)
}

// sendPassword asks for a session, unless an earlier run was told what the answer
// would be.
func (o *opening) sendPassword(ctx context.Context, host, identifier string) (answer, error) {
	if err := o.file.refusal(host); err != nil {
		return answer{}, err
	}
	a, err := o.createSession(ctx, host, identifier)
	if limit, ok := errors.AsType[*limitError](err); ok {
		return a, errors.Join(err, o.file.noteLimit(host, limit.until))
	}
	if name := errorName(err); remedies[name] != "" {
		return a, errors.Join(err, o.file.noteTurnedDown(host, name))
	}
	return a, err
}

func (o *opening) keepTokens(a answer) error {
	o.Data.AccessToken, o.Data.RefreshToken = a.AccessJWT, a.RefreshJWT
	return o.file.write(o.Session)
}

// listedPDS returns the account's PDS by the directory, or "" if that cannot say.
// An outage of the directory must not stop an account that has not moved.
func (o *opening) listedPDS(ctx context.Context) string {
	if o.Directory == nil || o.Data.AccountDID == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, directoryTimeout)
	defer cancel()
	doc, err := o.Directory.ResolveDID(ctx, o.Data.AccountDID)
	if err != nil {
		return ""
	}
	return o.pdsIn(doc)
}

// pdsIn returns the server that a DID document names, or "". It accepts an http://
// server only if the login host is one too, so that a password or a token that was
// meant for TLS is never sent without it.
func (l Login) pdsIn(doc *identity.DIDDocument) string {
	return pdsIn(doc, strings.HasPrefix(l.Host, "http://"))
}

func pdsIn(doc *identity.DIDDocument, plainHTTP bool) string {
	id := identity.ParseIdentity(doc)
	endpoint := strings.TrimRight(id.PDSEndpoint(), "/")
	if strings.HasPrefix(endpoint, "https://") || strings.HasPrefix(endpoint, "http://") && plainHTTP {
		return endpoint
	}
	return ""
}

// An answer is the output of createSession, refreshSession or getSession.
type answer struct {
	DID            syntax.DID      `json:"did"`
	Handle         string          `json:"handle"`
	EmailConfirmed bool            `json:"emailConfirmed"`
	DIDDoc         json.RawMessage `json:"didDoc"`
	AccessJWT      string          `json:"accessJwt"`
	RefreshJWT     string          `json:"refreshJwt"`
}

// ask calls one of those methods, as a query if body is nil. indigo's clients will
// not do, since their errors leave out when a limit ends.
func (l Login) ask(ctx context.Context, host, method, token string, body io.Reader) (a answer, err error) {
	verb := http.MethodPost
	if body == nil {
		verb = http.MethodGet
	}
	req, err := http.NewRequestWithContext(ctx, verb, host+"/xrpc/"+method, body)
	if err != nil {
		return a, err
	}
	if token == "" {
		req.Header.Set("Content-Type", "application/json")
	} else {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := l.Client.Do(req)
	if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, httplookup.MaxResponse))
	if err != nil {
		return a, err
	}
	if resp.StatusCode == http.StatusOK {
		err := json.Unmarshal(data, &a)
		return a, err
	}

	denial := httplookup.ReadDenial(resp, data, req.Header)
	if denial.Status != http.StatusTooManyRequests {
		return a, &atclient.APIError{StatusCode: denial.Status, Name: denial.Name, Message: denial.Message}
	}
	wait := shortLimit
	if seconds, err := strconv.Atoi(http.Header(denial.Header).Get("Retry-After")); err == nil {
		wait = min(time.Duration(seconds)*time.Second, longLimit)
	}
	return a, &limitError{until: time.Now().Add(wait)}
}

// A limitError is an answer of 429.
type limitError struct{ until time.Time }

func (e *limitError) Error() string {
	return fmt.Sprintf("%v; try again at %s", e.Unwrap(), plain.Time(e.until))
}

func (*limitError) Unwrap() error {
	return &atclient.APIError{StatusCode: http.StatusTooManyRequests, Name: "RateLimitExceeded"}
}

// errorName returns the name of the XRPC error in err, or "".
func errorName(err error) string {
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		return e.Name
	}
	return ""
}

// needsLogin reports whether err says that the server no longer accepts the
// session. After any other error, such as an outage, a login would only use up
// one of the few that are allowed.
func needsLogin(err error) bool {
	e, ok := errors.AsType[*atclient.APIError](err)
	return ok && (e.StatusCode == http.StatusBadRequest || e.StatusCode == http.StatusUnauthorized)
}
