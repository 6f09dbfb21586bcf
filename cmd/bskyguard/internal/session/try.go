package session

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"
)

// mainScope is that of a token from the account's own password, and not an app password.
const mainScope = "com.atproto.access"

// Errors of [Find] and [Try].
var (
	ErrNoAccount     = errors.New("there is no account")
	ErrMainPassword  = errors.New("that is the account's main password, with which the account could be taken over")
	ErrWrongPassword = errors.New("the server did not accept that password")
)

// Try finds out whether a Login has an app password that works. It keeps nothing, and
// ends the session that it opened, so the Session has no tokens.
func Try(ctx context.Context, l Login) (Session, error) {
	a, err := l.createSession(ctx, l.Host, l.Identifier)
	switch name := errorName(err); {
	case name == "AuthFactorTokenRequired":
		return Session{}, ErrMainPassword
	case name == "AuthenticationRequired":
		return Session{}, ErrWrongPassword
	case err != nil:
		return Session{}, fmt.Errorf("logging in to %s: %w", l.Host, err)
	}
	_, _ = l.ask(ctx, l.Host, deleteSession, a.RefreshJWT, http.NoBody) // Nobody has its tokens.

	claims := jwt.MapClaims{}
	_, _, _ = jwt.NewParser().ParseUnverified(a.AccessJWT, claims) // A token need not be a JWT.
	if claims["scope"] == mainScope {
		return Session{}, ErrMainPassword
	}
	var doc identity.DIDDocument
	_ = json.Unmarshal(a.DIDDoc, &doc) // A server need not send one.
	s := Session{Handle: a.Handle, PDS: cmp.Or(l.pdsIn(&doc), l.Host)}
	s.Data.AccountDID = a.DID
	return s, nil
}

func (l Login) createSession(ctx context.Context, host, identifier string) (answer, error) {
	body, _ := json.Marshal(map[string]string{"identifier": identifier, "password": l.Password}) // Strings always can be.
	return l.ask(ctx, host, createSession, "", bytes.NewReader(body))
}

// Forget deletes the kept session, and the record of refused logins.
func Forget(ctx context.Context, l Login) error {
	f, err := lockFile(ctx, l)
	if err != nil {
		return err
	}
	defer f.unlock()
	for _, path := range []string{f.path, f.refusalsPath} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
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
