package gateway

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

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

func (g *Gateway) createSession(w http.ResponseWriter, c call) error {
	body, err := c.readBody(w, maxLoginBytes)
	if err != nil {
		return err
	}
	var in struct{ Identifier, Password string }
	if json.Unmarshal(body, &in) != nil || in.Identifier == "" || in.Password == "" {
		return fail(http.StatusBadRequest, "InvalidRequest", `the body must be JSON with an "identifier" and a "password"`)
	}
	if right := g.password.Check(in.Password); !right || !g.isAccount(in.Identifier) {
		return fail(http.StatusUnauthorized, "AuthenticationRequired", "Invalid identifier or password")
	}
	g.writeTokens(w, rand.Text())
	return nil
}

func (g *Gateway) refreshSession(w http.ResponseWriter, c call) error {
	session, err := g.tokens.verify(bearer(c.Request), refreshScope)
	if err == nil {
		g.writeTokens(w, session)
	}
	return err
}

// deleteSession makes every token of a session fail from now on.
func (g *Gateway) deleteSession(_ http.ResponseWriter, c call) error {
	session, err := g.tokens.verify(bearer(c.Request), refreshScope)
	if err != nil {
		return err
	}
	if err := os.WriteFile(g.tokens.markOf(session), nil, 0o600); err != nil {
		return storageFailure(err)
	}
	return nil
}

func (g *Gateway) getSession(w http.ResponseWriter, _ call) error {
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
	return name != "" && (name == did.String() || strings.EqualFold(name, handle) || strings.EqualFold(name, g.Identifier))
}

// The scopes and lifetimes are a PDS's, since some clients read them.
const (
	accessScope     = "com.atproto.access"
	refreshScope    = "com.atproto.refresh"
	accessLifetime  = 2 * time.Hour
	refreshLifetime = 90 * 24 * time.Hour

	audience = "did:web:bskyguard.invalid"
)

// tokens issues and verifies the agent's tokens. They are JWTs whose key comes
// from the agent's password. The account's password has no part in the key, or
// the agent could test guesses of it against a token.
type tokens struct {
	account syntax.DID
	key     []byte
	ended   string // a directory with an empty file for each session that was deleted
	latest  atomic.Pointer[claims]
}

type claims struct {
	jwt.RegisteredClaims
	Audience string `json:"aud"` // Clients expect a string, and the library would write a list.
	Scope    string `json:"scope"`
	Session  string `json:"sid"` // the same in every token that one login leads to
	token    []byte // that they were read from
}

func newTokens(account syntax.DID, agent password.Agent, dir string) (*tokens, error) {
	key, err := hex.DecodeString(agent.TokenKey)
	t := &tokens{account: account, key: key, ended: filepath.Join(dir, "ended")}
	if err := errors.Join(err, os.MkdirAll(t.ended, 0o700)); err != nil {
		return nil, err
	}
	// A session needs no remembering once its last token has expired.
	files, err := os.ReadDir(t.ended)
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > refreshLifetime {
			_ = os.Remove(filepath.Join(t.ended, file.Name())) // It can wait for the next start.
		}
	}
	return t, err
}

func (t *tokens) issue(session, scope string, lifetime time.Duration) string {
	now := time.Now()
	c := claims{Audience: audience, Scope: scope, Session: session}
	c.Subject, c.ID = t.account.String(), rand.Text()
	c.IssuedAt, c.ExpiresAt = jwt.NewNumericDate(now), jwt.NewNumericDate(now.Add(lifetime))
	signed, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, c).SignedString(t.key) // It fails only for a key of the wrong type.
	return signed
}

// verify returns the session of a token that has the scope. Its errors are a
// PDS's, from which a client knows whether to refresh or to log in again.
func (t *tokens) verify(token, scope string) (session string, _ error) {
	if token == "" {
		return "", fail(http.StatusUnauthorized, "AuthMissing", "log in with com.atproto.server.createSession and the agent's password")
	}
	c, err := t.parse(token)
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return "", fail(http.StatusBadRequest, "ExpiredToken", "the token has expired")
	case err != nil:
		return "", fail(http.StatusBadRequest, "InvalidToken", "the token is not one of this gateway's; log in again")
	case c.Scope != scope:
		return "", fail(http.StatusBadRequest, "InvalidToken", "this method takes a token with the scope "+scope)
	}
	if _, err := os.Stat(t.markOf(c.Session)); err == nil {
		return "", fail(http.StatusBadRequest, "ExpiredToken", "the session has been ended; log in again")
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", storageFailure(err)
	}
	return c.Session, nil
}

// parse remembers the latest good token, since an agent sends the same one for hours.
func (t *tokens) parse(token string) (*claims, error) {
	c := t.latest.Load()
	if c != nil && hmac.Equal(c.token, []byte(token)) && time.Now().Before(c.ExpiresAt.Time) {
		return c, nil
	}
	c = &claims{token: []byte(token)}
	_, err := jwt.ParseWithClaims(token, c, func(*jwt.Token) (any, error) { return t.key, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired())
	if err == nil {
		t.latest.Store(c)
	}
	return c, err
}

// markOf does not use the session as the file's name, since an agent that knows
// its password can sign any claims.
func (t *tokens) markOf(session string) string {
	return filepath.Join(t.ended, fmt.Sprintf("%.16x", sha256.Sum256([]byte(session))))
}

func storageFailure(err error) error {
	return &apiError{status: http.StatusServiceUnavailable, Name: "GuardUnavailable", Message: "the gateway cannot use its directory of sessions", cause: err.Error()}
}
