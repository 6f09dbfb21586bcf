package mockpds

import (
	"net/http"
	"net/mail"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"
)

type session struct {
	DID            syntax.DID `json:"did"`
	Handle         string     `json:"handle"`
	Email          string     `json:"email,omitempty"`
	EmailConfirmed bool       `json:"emailConfirmed"`
	Active         bool       `json:"active"`
	DIDDoc         object     `json:"didDoc"`
	AccessJwt      string     `json:"accessJwt,omitempty"`
	RefreshJwt     string     `json:"refreshJwt,omitempty"`
}

func (s *Server) session(c *call, a *Account) session {
	return session{DID: a.DID, Handle: a.Handle, Email: a.email, Active: true, DIDDoc: s.didDoc(c, a)}
}

func (s *Server) openSession(c *call, a *Account, t *refreshToken) session {
	out := s.session(c, a)
	out.AccessJwt, out.RefreshJwt = s.issueTokens(a, t)
	return out
}

func (s *Server) createAccount(c *call, in atproto.ServerCreateAccount_Input) (any, error) {
	if in.Email == nil || in.Password == nil {
		return nil, invalid("an email address and a password are required")
	}
	if _, err := mail.ParseAddress(*in.Email); err != nil {
		return nil, invalid("the email address is not valid")
	}
	if s.find(in.Handle) != nil || s.findByEmail(*in.Email) != nil {
		return nil, invalid("the handle or the email address is taken")
	}
	a := s.addAccount(in.Handle)
	a.Password, a.email = *in.Password, strings.ToLower(*in.Email)
	return s.openSession(c, a, s.newRefreshToken(scopeAccess)), nil
}

func (s *Server) createSession(c *call, in atproto.ServerCreateSession_Input) (any, error) {
	a := s.find(in.Identifier)
	if strings.Contains(in.Identifier, "@") {
		a = s.findByEmail(in.Identifier)
	}
	switch {
	case a != nil && in.Password == a.Password:
		return s.openSession(c, a, s.newRefreshToken(scopeAccess)), nil
	case a != nil && in.Password == a.appPassword:
		return s.openSession(c, a, s.newRefreshToken(scopeAppPassword)), nil
	case a != nil && a.scopedPasswords[in.Password] != "":
		return s.openSession(c, a, s.newRefreshToken(a.scopedPasswords[in.Password])), nil
	default:
		return nil, &xrpcError{http.StatusUnauthorized, "AuthenticationRequired", "wrong identifier or password"}
	}
}

func (s *Server) getSession(c *call) (any, error) { return s.session(c, c.account), nil }

func (s *Server) refreshSession(c *call) (any, error) {
	t := s.refreshTokens[syntax.TID(c.token.ID)]
	if t == nil || !s.now().Before(t.expires) {
		return nil, badRequest("ExpiredToken", "the token has expired or was revoked")
	}
	if t.next == nil {
		t.next = s.newRefreshToken(t.scope)
		if grace := s.now().Add(refreshGrace); grace.Before(t.expires) {
			t.expires = grace
		}
	}
	return s.openSession(c, c.account, t.next), nil
}

func (s *Server) deleteSession(c *call) (any, error) {
	delete(s.refreshTokens, syntax.TID(c.token.ID))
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
func (s *Server) verify(c *call, scopes ...string) error {
	authorization := c.header.Get("Authorization")
	if authorization == "" {
		return &xrpcError{http.StatusUnauthorized, "AuthMissing", "this method needs a token"}
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	c.token = &claims{}
	_, err := jwt.ParseWithClaims(token, c.token, func(*jwt.Token) (any, error) { return s.key, nil }, jwt.WithoutClaimsValidation())
	if err != nil || !strings.EqualFold(scheme, "Bearer") || !slices.Contains(scopes, c.token.kind()) {
		return badRequest("InvalidToken", "the token is not valid for this method")
	}
	c.account = s.accounts[c.token.Subject]
	return nil
}

func (s *Server) needAccess(c *call) error {
	if err := s.verify(c, scopeAccess, scopeAppPassword, scopeOAuth); err != nil {
		return err
	}
	if !s.now().Before(c.token.ExpiresAt.Time) || syntax.TID(c.token.ID) < s.expiredThrough {
		return badRequest("ExpiredToken", "the token has expired")
	}
	return nil
}

func (s *Server) needRefresh(c *call) error { return s.verify(c, scopeRefresh) }

// needViewer is needAccess, except on the host of Bluesky's public AppView.
func (s *Server) needViewer(c *call) error {
	if c.host() == "public.api.bsky.app" {
		return nil
	}
	return s.needAccess(c)
}

func (s *Server) needChat(c *call) error {
	if err := s.needAccess(c); err != nil {
		return err
	}
	switch {
	case c.token.Scope == scopeAppPassword:
		return badRequest("InvalidToken", "the token is not valid for this method")
	case c.header.Get("Atproto-Proxy") != chatService:
		return notImplemented("chat needs the header Atproto-Proxy: " + chatService)
	case c.origin != s.endpoint(c):
		return notImplemented("chat is served by the PDS in the DID document, not by the login host")
	}
	return nil
}
