// Package session keeps a password session between runs of the command, and for
// as long as a server runs, since a PDS allows few logins.
package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Login says where and as whom to log in, and where to keep the session.
type Login struct {
	Host       string // a URL with no trailing slash
	Identifier string
	Password   string

	Dir    string
	Client *http.Client
	// Warn is told if rotated tokens could not be saved. The run can go on.
	Warn func(error)
}

// A Session is a login that the server has just accepted.
type Session struct {
	Data   atclient.PasswordSessionData
	Handle string
	// PDS is the account's own server, which need not be the login host.
	// Only it serves chat.
	PDS string
	// Save is the callback for atclient.ResumePasswordSession.
	Save atclient.RefreshCallback
}

// Open returns the kept session if it still works, and otherwise logs in, once.
// Runs that start together take turns here, so one login or refresh serves all.
func Open(ctx context.Context, l Login) (Session, error) {
	f := fileFor(l)
	unlock, err := f.lock(ctx)
	if err != nil {
		return Session{}, err
	}
	defer unlock()

	s := Session{Save: func(_ context.Context, data atclient.PasswordSessionData) {
		if err := f.write(data); err != nil {
			l.Warn(err)
		}
	}}
	var kept bool
	if s.Data, kept = f.read(); kept {
		if err := s.resume(ctx, l); !needsLogin(err) {
			return s, err
		}
	}
	if err := s.logIn(ctx, l); err != nil {
		return Session{}, fmt.Errorf("logging in to %s as %s: %w", l.Host, l.Identifier, err)
	}
	return s, f.write(s.Data)
}

func (s *Session) resume(ctx context.Context, l Login) error {
	//bskyguard:unguarded only asks whether the session works
	c := atclient.ResumePasswordSession(s.Data, func(ctx context.Context, data atclient.PasswordSessionData) {
		s.Data = data
		s.Save(ctx, data)
	})
	c.Client = l.Client
	out, err := atproto.ServerGetSession(ctx, c)
	if err != nil {
		return fmt.Errorf("resuming the session on %s: %w", l.Host, err)
	}
	s.Handle, s.PDS = out.Handle, pds(l.Host, out.DidDoc)
	return nil
}

func (s *Session) logIn(ctx context.Context, l Login) error {
	//bskyguard:unguarded only logs in
	c := atclient.NewAPIClient(l.Host)
	c.Client = l.Client
	out, err := atproto.ServerCreateSession(ctx, c, &atproto.ServerCreateSession_Input{Identifier: l.Identifier, Password: l.Password})
	if err != nil {
		return err
	}
	did, err := syntax.ParseDID(out.Did)
	if err != nil {
		return fmt.Errorf("the answer names no account: %w", err)
	}
	s.Data = atclient.PasswordSessionData{AccessToken: out.AccessJwt, RefreshToken: out.RefreshJwt, AccountDID: did, Host: l.Host}
	s.Handle, s.PDS = out.Handle, pds(l.Host, out.DidDoc)
	return nil
}

// needsLogin reports whether err says that the server no longer accepts the
// session. After any other error, such as an outage, a login would only use up
// one of the few that are allowed.
func needsLogin(err error) bool {
	e, ok := errors.AsType[*atclient.APIError](err)
	return ok && (e.StatusCode == http.StatusBadRequest || e.StatusCode == http.StatusUnauthorized)
}

// pds returns the server that the session's DID document names, or else host.
// It accepts an http:// server only if host is one too, so that tokens that came
// over TLS are never sent without it.
func pds(host string, didDoc *any) string {
	var doc identity.DIDDocument
	if raw, err := json.Marshal(didDoc); err != nil || json.Unmarshal(raw, &doc) != nil {
		return host
	}
	id := identity.ParseIdentity(&doc)
	endpoint := strings.TrimRight(id.PDSEndpoint(), "/")
	if strings.HasPrefix(endpoint, "https://") || strings.HasPrefix(endpoint, "http://") && strings.HasPrefix(host, "http://") {
		return endpoint
	}
	return host
}
