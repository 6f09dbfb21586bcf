package mockpds

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/mail"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"
)

func (c *call) session(a *Account) object {
	return object{"did": a.DID, "handle": a.Handle, "emailConfirmed": false, "active": true, "didDoc": c.didDoc(a)}.with("email", a.email)
}

func (c *call) openSession(a *Account, t *refreshToken) object {
	access, refresh := c.issueTokens(a, t)
	return c.session(a).with("accessJwt", access).with("refreshJwt", refresh)
}

func (c *call) createAccount() (any, error) {
	email := strings.ToLower(c.text("email"))
	if _, err := mail.ParseAddress(email); err != nil || c.input["password"] == nil {
		return nil, invalid("a valid email address and a password are required")
	}
	if c.find(c.text("handle")) != nil || c.accounts[email] != nil {
		return nil, invalid("the handle or the email address is taken")
	}
	a := c.addAccount(c.text("handle"))
	a.Password, a.email, c.accounts[email] = c.text("password"), email, a
	return c.openSession(a, c.newRefreshToken(scopeAccess)), nil
}

func (c *call) createSession() (any, error) {
	switch a, password := c.find(c.text("identifier")), c.text("password"); {
	case a != nil && password == a.Password:
		return c.openSession(a, c.newRefreshToken(scopeAccess)), nil
	case a != nil && a.passwords[password] != "":
		return c.openSession(a, c.newRefreshToken(a.passwords[password])), nil
	}
	return nil, &xrpcError{http.StatusUnauthorized, "AuthenticationRequired", "wrong identifier or password"}
}

func (c *call) getSession() (any, error) { return c.session(c.account), nil }

func (c *call) refreshSession() (any, error) {
	t := c.refreshTokens[syntax.TID(c.token.ID)]
	if t == nil || !c.now().Before(t.expires) {
		return nil, badRequest("ExpiredToken", "the token has expired or was revoked")
	}
	if t.next == nil {
		t.next = c.newRefreshToken(t.scope)
		if grace := c.now().Add(refreshGrace); grace.Before(t.expires) {
			t.expires = grace
		}
	}
	return c.openSession(c.account, t.next), nil
}

func (c *call) deleteSession() (any, error) {
	delete(c.refreshTokens, syntax.TID(c.token.ID))
	return nil, nil
}

const (
	scopeAccess      = "com.atproto.access"
	scopeAppPassword = "com.atproto.appPass"
	scopeRefresh     = "com.atproto.refresh"
	scopeOAuth       = "atproto" // begins a list of OAuth scopes

	accessLifetime  = 2 * time.Hour
	refreshLifetime = 90 * day
	refreshGrace    = 2 * time.Hour // how long a refresh token works after its first use

	chatService = "did:web:api.bsky.chat#bsky_chat"
)

// claims is the payload of a token. Its ID is a TID, so tokens can be ordered.
type claims struct {
	jwt.RegisteredClaims
	Scope string `json:"scope"`
}

// kind is the token's scope, or scopeOAuth if it has a list of them.
func (t *claims) kind() string {
	kind, _, _ := strings.Cut(t.Scope, " ")
	return kind
}

type refreshToken struct {
	id      syntax.TID
	scope   string // of the access tokens it yields
	expires time.Time
	next    *refreshToken
}

// ExpireTokens makes every access token issued so far answer 400 ExpiredToken.
// Refresh tokens still work.
func (s *Server) ExpireTokens() {
	defer s.lock()()
	s.expiredThrough = s.nextTID()
}

func (s *Server) newRefreshToken(scope string) *refreshToken {
	t := &refreshToken{id: s.nextTID(), scope: scope, expires: s.now().Add(refreshLifetime)}
	s.refreshTokens[t.id] = t
	return t
}

func (s *Server) issueTokens(a *Account, t *refreshToken) (access, refresh string) {
	return s.sign(a, t.scope, s.nextTID(), accessLifetime), s.sign(a, scopeRefresh, t.id, refreshLifetime)
}

func (s *Server) sign(a *Account, scope string, id syntax.TID, lifetime time.Duration) string {
	now := s.now()
	return must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims{
		RegisteredClaims: jwt.RegisteredClaims{
			ID:        id.String(),
			Subject:   a.DID.String(),
			IssuedAt:  jwt.NewNumericDate(now),
			ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
		},
		Scope: scope,
	}).SignedString(s.key))
}

// verify checks the bearer token's signature and scope, but not its age.
func (c *call) verify(scopes ...string) error {
	authorization := c.header.Get("Authorization")
	if authorization == "" {
		return &xrpcError{http.StatusUnauthorized, "AuthMissing", "this method needs a token"}
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	c.token = &claims{}
	_, err := jwt.ParseWithClaims(token, c.token, func(*jwt.Token) (any, error) { return c.key, nil }, jwt.WithoutClaimsValidation())
	if err != nil || !strings.EqualFold(scheme, "Bearer") || !slices.Contains(scopes, c.token.kind()) {
		return badRequest("InvalidToken", "the token is not valid for this method")
	}
	c.account = c.accounts[c.token.Subject]
	return nil
}

func needAccess(c *call) error {
	if err := c.verify(scopeAccess, scopeAppPassword, scopeOAuth); err != nil {
		return err
	}
	if !c.now().Before(c.token.ExpiresAt.Time) || syntax.TID(c.token.ID) < c.expiredThrough {
		return badRequest("ExpiredToken", "the token has expired")
	}
	return nil
}

func needRefresh(c *call) error { return c.verify(scopeRefresh) }

// needViewer is needAccess, except on the host of Bluesky's public AppView.
func needViewer(c *call) error {
	if c.host() == "public.api.bsky.app" {
		return nil
	}
	return needAccess(c)
}

func needChat(c *call) error {
	if err := needAccess(c); err != nil {
		return err
	}
	switch {
	case c.token.Scope == scopeAppPassword:
		return badRequest("InvalidToken", "the token is not valid for this method")
	case c.header.Get("Atproto-Proxy") != chatService:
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
	a.passwords[password] = strings.Join(append([]string{scopeOAuth}, scopes...), " ")
	return password
}

// permission is one thing that a scope can grant.
type permission struct {
	resource string // repo, blob or rpc
	target   string // a collection, a MIME type or a method
	action   string // for repo: create, update or delete
}

// checkScopes passes every request but one from a session that has OAuth scopes.
func (c *call) checkScopes() error {
	if c.token == nil || c.token.kind() != scopeOAuth {
		return nil
	}
	granted := strings.Fields(c.token.Scope)
	for _, p := range c.permissions() {
		if !slices.ContainsFunc(granted, p.grantedBy) {
			return &xrpcError{http.StatusForbidden, "ScopeMissingError", fmt.Sprintf("Missing required scope %q", p)}
		}
	}
	return nil
}

// permissions returns what c needs. Its input has been checked.
func (c *call) permissions() (needed []permission) {
	switch {
	case c.nsid == putRecordNSID:
		needed = append(needed, permission{"repo", c.text("collection"), "create"})
	case c.nsid == uploadBlobNSID:
		mimeType, _, _ := strings.Cut(c.header.Get("Content-Type"), ";")
		needed = append(needed, permission{resource: "blob", target: mimeType})
	case c.forAppView(), strings.HasPrefix(c.nsid, "chat.bsky."), c.nsid == createReportNSID:
		needed = append(needed, permission{resource: "rpc", target: c.nsid})
	}
	for _, o := range c.operations() {
		_, action, _ := strings.Cut(o.op, "#")
		needed = append(needed, permission{"repo", o.collection, action})
	}
	return needed
}

func (p permission) grantedBy(scope string) bool {
	chat := p.resource == "rpc" && strings.HasPrefix(p.target, "chat.bsky.")
	switch scope {
	case "transition:generic":
		return !chat
	case "transition:chat.bsky":
		return chat
	}
	if strings.Contains(p.target, "*") {
		return false // Not even blob:*/* allows an upload whose declared type is */*.
	}
	name, query, _ := strings.Cut(scope, "?")
	resource, pattern, _ := strings.Cut(name, ":")
	params, _ := url.ParseQuery(query) // A malformed parameter grants nothing.
	patterns := slices.Concat([]string{pattern}, params["collection"], params["accept"], params["lxm"])
	return resource == p.resource && (!params.Has("action") || slices.Contains(params["action"], p.action)) &&
		slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, p.target)
			return matches
		})
}

// String returns the narrowest scope that grants p.
func (p permission) String() string {
	switch scope := p.resource + ":" + p.target; p.resource {
	case "repo":
		return scope + "?action=" + p.action
	case "rpc":
		return scope + "?aud=*"
	default:
		return scope
	}
}
