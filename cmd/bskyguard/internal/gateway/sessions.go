package gateway

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const maxLoginBytes = 16 << 10

// A sessionView is made here and never comes from the PDS. It has no didDoc, for
// official clients switch to the server that one names, and no email address.
type sessionView struct {
	DID    syntax.DID `json:"did"`
	Handle string     `json:"handle"`
	Active bool       `json:"active"`
	// Clients offer to upload a video only if EmailConfirmed is set.
	EmailConfirmed bool   `json:"emailConfirmed"`
	AccessJWT      string `json:"accessJwt,omitempty"`
	RefreshJWT     string `json:"refreshJwt,omitempty"`
}

func (g *Gateway) sessionView() sessionView {
	did, handle := g.Login.Account()
	return sessionView{DID: did, Handle: handle, Active: true, EmailConfirmed: g.Login.EmailConfirmed()}
}

func (g *Gateway) createSession(w http.ResponseWriter, c call) *apiError {
	body, failure := readBody(w, c, maxLoginBytes)
	if failure != nil {
		return failure
	}
	var in struct{ Identifier, Password string }
	if json.Unmarshal(body, &in) != nil || in.Identifier == "" || in.Password == "" {
		return badRequest("InvalidRequest", `the body must be JSON with an "identifier" and a "password"`)
	}
	if right := g.password.Check(in.Password); !right || !g.isAccount(in.Identifier) {
		return unauthorized("AuthenticationRequired", "Invalid identifier or password")
	}
	g.writeTokens(w, rand.Text())
	return nil
}

func (g *Gateway) refreshSession(w http.ResponseWriter, c call) *apiError {
	session, failure := g.tokens.verify(bearer(c.Request), refreshScope)
	if failure == nil {
		g.writeTokens(w, session)
	}
	return failure
}

func (g *Gateway) deleteSession(_ http.ResponseWriter, c call) *apiError {
	session, failure := g.tokens.verify(bearer(c.Request), refreshScope)
	if failure != nil {
		return failure
	}
	return g.tokens.end(session)
}

func (g *Gateway) getSession(w http.ResponseWriter, _ call) *apiError {
	writeJSON(w, http.StatusOK, g.sessionView())
	return nil
}

func (g *Gateway) writeTokens(w http.ResponseWriter, session string) {
	view := g.sessionView()
	view.AccessJWT = g.tokens.issue(session, accessScope, accessLifetime)
	view.RefreshJWT = g.tokens.issue(session, refreshScope, refreshLifetime)
	writeJSON(w, http.StatusOK, view)
}

// isAccount reports whether name is one of the account's names.
func (g *Gateway) isAccount(name string) bool {
	did, handle := g.Login.Account()
	name = strings.TrimPrefix(strings.TrimSpace(name), "@")
	return name == did.String() || strings.EqualFold(name, handle) || strings.EqualFold(name, g.Identifier)
}
