package mockpds

import (
	"net/http"
	"net/mail"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/syntax"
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
