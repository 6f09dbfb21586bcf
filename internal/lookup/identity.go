package lookup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
)

// Unresolved begins the DID that stands for a handle when there is no platform
// to resolve it.
const Unresolved = "did:unresolved:"

// Resolve returns the DID of handle, or "" if the platform knows of none.
func (f *Finder) Resolve(ctx context.Context, handle syntax.Handle) (syntax.DID, error) {
	handle = handle.Normalize()
	return f.handles.ask(handle, func() (syntax.DID, error) {
		return f.cache.handles.reuse(f, handle.String(), func() (syntax.DID, bool, error) {
			out, err := get[struct {
				DID syntax.DID `json:"did"`
			}](ctx, f, Query{Method: "com.atproto.identity.resolveHandle", Params: url.Values{"handle": {handle.String()}}})
			switch {
			case errors.Is(err, ErrOffline):
				return syntax.DID(Unresolved + handle), false, nil
			case Denied(err, "HandleNotFound"):
				return "", false, nil
			case Denied(err, "InvalidRequest"):
				out.DID, err = f.resolveByProfile(ctx, handle)
			}
			if err != nil {
				return "", false, fmt.Errorf("resolving %s: %w", handle, err)
			}
			return out.DID, out.DID != "", nil
		})
	})
}

// resolveByProfile is the second opinion on a handle that did not resolve. A PDS
// says the same when nobody has the handle as when it cannot reach the AppView,
// but it passes on the true answer to getRecord.
func (f *Finder) resolveByProfile(ctx context.Context, handle syntax.Handle) (syntax.DID, error) {
	r, err := f.record(ctx, profileOf(handle))
	d, denied := errors.AsType[*Denial](err)
	switch {
	case denied && (d.Status == 400 || d.unserved()):
		return "", nil
	case err != nil:
		return "", err
	case r == nil || !r.URI.Authority().IsDID():
		return "", errors.New("the account exists, and the server could not give its DID")
	}
	return syntax.DID(r.URI.Authority()), nil
}

// A Session is who the credentials belong to, and where that account lives.
type Session struct {
	DID syntax.DID
	PDS string // the Platform's Host, unless a DID document says otherwise
}

// Session asks the server about the account's credentials.
func (f *Finder) Session(ctx context.Context) (Session, error) {
	token := f.platform.Token
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(token)))
	return f.session.ask(key, func() (Session, error) {
		return f.cache.sessions.reuse(f, key, func() (Session, bool, error) {
			out, err := get[struct {
				DID syntax.DID `json:"did"`
				Doc struct {
					Service []struct {
						ID       string `json:"id"`
						Endpoint string `json:"serviceEndpoint"`
					} `json:"service"`
				} `json:"didDoc"`
			}](ctx, f, Query{Method: "com.atproto.server.getSession", Private: &Service{Host: f.platform.Host}})
			if err == nil && out.DID == "" {
				err = errors.New("getSession: the answer names no account")
			}
			s := Session{DID: out.DID, PDS: f.platform.Host}
			for _, service := range out.Doc.Service {
				if strings.HasSuffix(service.ID, "#atproto_pds") {
					s.PDS = strings.TrimSuffix(service.Endpoint, "/")
				}
			}
			// Without the token, nothing tells this session from the next.
			return s, token != "", err
		})
	})
}

// Account returns the account that writes to repo, or that sends messages if
// repo is unset. Nothing here needs verifying: if it is not the account of the
// credentials, the server stores nothing.
func (f *Finder) Account(ctx context.Context, repo syntax.AtIdentifier) (syntax.DID, error) {
	if did, err := repo.AsDID(); err == nil {
		return did, nil
	}
	if did := subjectOf(f.platform.Token); did != "" {
		return did, nil
	}
	if handle, err := repo.AsHandle(); err == nil {
		if did, err := f.Resolve(ctx, handle); did != "" || err != nil {
			return did, err
		}
	}
	s, err := f.Session(ctx)
	if err != nil {
		return "", fmt.Errorf("finding which account is logged in: %w", err)
	}
	return s.DID, nil
}

// subjectOf returns the account that a token names, or "" if it is opaque.
func subjectOf(token string) syntax.DID {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct {
		Subject syntax.DID `json:"sub"`
		Issuer  string     `json:"iss"` // the account, in a token that it signed for a service
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	issuer, _ := syntax.ParseDID(claims.Issuer)
	return cmp.Or(claims.Subject, issuer)
}
