package mockpds

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/mail"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	scopeAccess      = "com.atproto.access"
	scopeAppPassword = "com.atproto.appPass"
	scopeRefresh     = "com.atproto.refresh"
	scopeOAuth       = "atproto " // begins a list of OAuth scopes

	accessLifetime  = 2 * time.Hour
	refreshLifetime = 90 * day
	refreshGrace    = 2 * time.Hour // how long a refresh token works after its first use

	chatService = "did:web:api.bsky.chat#bsky_chat"
)

// A token is a JWT for clients to read. The server looks it up, and checks no signature.
type token struct {
	jwt     string
	account *Account
	scope   string
	expires time.Time
	grants  string // of a refresh token: the scope of the access tokens that it yields
	next    *token // of a refresh token that has been used
}

func (a *Account) newToken(scope string, lifetime time.Duration) *token {
	now := a.server.now()
	t := &token{account: a, scope: scope, expires: now.Add(lifetime)}
	claims := jwt.MapClaims{"sub": a.DID, "scope": scope, "iat": now.Unix(), "exp": t.expires.Unix()}
	t.jwt = must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(rand.Text())))
	a.server.tokens[t.jwt] = t
	return t
}

// logIn returns the refresh token of a new session.
func (a *Account) logIn(scope string) *token {
	t := a.newToken(scopeRefresh, refreshLifetime)
	t.grants = scope
	return t
}

func (t *token) newAccessJWT() string { return t.account.newToken(t.grants, accessLifetime).jwt }

// ExpireTokens makes every access token issued so far answer 400 ExpiredToken.
// Refresh tokens still work.
func (s *Server) ExpireTokens() {
	defer s.lock()()
	for _, t := range s.tokens {
		if t.scope != scopeRefresh {
			t.expires = time.Time{}
		}
	}
}

func (c *call) session(a *Account) object {
	return object{"did": a.DID, "handle": a.Handle, "emailConfirmed": false, "active": true, "didDoc": c.didDoc(a)}.with("email", a.email)
}

func (c *call) openSession(refresh *token) object {
	return c.session(refresh.account).with("accessJwt", refresh.newAccessJWT()).with("refreshJwt", refresh.jwt)
}

func (c *call) createAccount() (any, error) {
	email := strings.ToLower(c.text("email"))
	if _, err := mail.ParseAddress(email); err != nil {
		return nil, invalid("the email address is not valid")
	}
	if c.find(c.text("handle")) != nil || c.accounts[email] != nil {
		return nil, invalid("the handle or the email address is taken")
	}
	a := c.addAccount(c.text("handle"))
	a.Password, a.email, c.accounts[email] = c.text("password"), email, a
	return c.openSession(a.logIn(scopeAccess)), nil
}

func (c *call) createSession() (any, error) {
	switch a, password := c.find(c.text("identifier")), c.text("password"); {
	case a != nil && password == a.Password:
		return c.openSession(a.logIn(scopeAccess)), nil
	case a != nil && a.passwords[password] != "":
		return c.openSession(a.logIn(a.passwords[password])), nil
	}
	return nil, &xrpcError{http.StatusUnauthorized, "AuthenticationRequired", "wrong identifier or password"}
}

func (c *call) getSession() (any, error) { return c.session(c.account), nil }

func (c *call) refreshSession() (any, error) {
	t := c.token
	if t.next == nil {
		t.next = c.account.logIn(t.grants)
		if grace := c.now().Add(refreshGrace); grace.Before(t.expires) {
			t.expires = grace
		}
	}
	return c.openSession(t.next), nil
}

func (c *call) deleteSession() (any, error) {
	c.token.expires = time.Time{}
	return nil, nil
}

var errInvalidToken = badRequest("InvalidToken", "the token is not valid for this method")

// authenticate checks the bearer token, which must be a refresh token or must not.
func (c *call) authenticate(refresh bool) error {
	scheme, bearer, _ := strings.Cut(c.authorization, " ")
	switch c.token = c.tokens[bearer]; {
	case c.authorization == "":
		return &xrpcError{http.StatusUnauthorized, "AuthMissing", "this method needs a token"}
	case c.token == nil || !strings.EqualFold(scheme, "Bearer") || refresh != (c.token.scope == scopeRefresh):
		return errInvalidToken
	case !c.now().Before(c.token.expires) && c.Method != deleteSessionNSID:
		return badRequest("ExpiredToken", "the token has expired or was revoked")
	}
	c.account = c.token.account
	return nil
}

func needAccess(c *call) error  { return c.authenticate(false) }
func needRefresh(c *call) error { return c.authenticate(true) }

// needViewer is needAccess, except on the host of Bluesky's public AppView.
func needViewer(c *call) error {
	if c.Host == "public.api.bsky.app" {
		return nil
	}
	return needAccess(c)
}

func needChat(c *call) error {
	switch err := needAccess(c); {
	case err != nil:
		return err
	case c.token.scope == scopeAppPassword:
		return errInvalidToken
	case c.Header.Get("Atproto-Proxy") != chatService:
		return notImplemented("chat needs the header Atproto-Proxy: " + chatService)
	case c.origin != c.endpoint():
		return notImplemented("chat is served by the PDS in the DID document, not by the login host")
	}
	return nil
}

// PasswordWithScopes returns a password whose sessions may do only what an
// OAuth session with those scopes may. Anything else answers them 403
// ScopeMissingError. The server reads transition:generic, transition:chat.bsky,
// and scopes such as "repo:app.bsky.feed.post?action=create", "blob:image/*"
// and "rpc:app.bsky.feed.getPosts?aud=*", whose audience it ignores.
func (a *Account) PasswordWithScopes(scopes ...string) string {
	defer a.server.lock()()
	password := rand.Text()
	a.passwords[password] = scopeOAuth + strings.Join(scopes, " ")
	return password
}

// checkScopes passes every request but one from a session that has OAuth scopes.
func (c *call) checkScopes() error {
	if c.token == nil || !strings.HasPrefix(c.token.scope, scopeOAuth) {
		return nil
	}
	for _, needed := range c.neededScopes() {
		if !slices.ContainsFunc(strings.Fields(c.token.scope), func(scope string) bool { return covers(scope, needed) }) {
			return &xrpcError{http.StatusForbidden, "ScopeMissingError", fmt.Sprintf("Missing required scope %q", needed)}
		}
	}
	return nil
}

// neededScopes returns the narrowest scopes that allow c. Its input has been checked.
func (c *call) neededScopes() (needed []string) {
	switch {
	case c.Method == putRecordNSID:
		needed = []string{"repo:" + c.text("collection") + "?action=create"}
	case c.Method == uploadBlobNSID:
		mimeType, _, _ := strings.Cut(c.Header.Get("Content-Type"), ";")
		needed = []string{"blob:" + mimeType}
	case c.forAppView(), strings.HasPrefix(c.Method, "chat.bsky."), c.Method == createReportNSID:
		needed = []string{"rpc:" + c.Method + "?aud=*"}
	}
	for _, o := range c.operations() {
		_, action, _ := strings.Cut(o.text("$type"), "#")
		needed = append(needed, "repo:"+o.text("collection")+"?action="+action)
	}
	return needed
}

func covers(scope, needed string) bool {
	switch chat := strings.HasPrefix(needed, "rpc:chat.bsky."); scope {
	case "transition:generic":
		return !chat
	case "transition:chat.bsky":
		return chat
	}
	pattern, params, _ := strings.Cut(scope, "?")
	target, action, _ := strings.Cut(needed, "?")
	matches, _ := path.Match(pattern, target) // A malformed scope covers nothing.
	// Not even blob:*/* allows an upload whose declared type is */*.
	return matches && !strings.Contains(target, "*") && (!strings.Contains(params, "action=") || strings.Contains(params, action))
}
