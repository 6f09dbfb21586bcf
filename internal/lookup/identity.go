package lookup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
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
			}](ctx, f, query{method: "com.atproto.identity.resolveHandle", params: url.Values{"handle": {handle.String()}}})
			switch {
			case errors.Is(err, ErrOffline):
				return syntax.DID(Unresolved + handle), false, nil
			case Denied(err, "HandleNotFound") || Denied(err, "InvalidRequest"):
				return "", false, nil
			case err != nil:
				return "", false, fmt.Errorf("resolving %s: %w", handle, err)
			}
			return out.DID, out.DID != "", nil
		})
	})
}

// A Session is who the credentials belong to, and where that account lives.
type Session struct {
	DID syntax.DID
	PDS string // the Platform's Host, unless a DID document says otherwise
}

// Session asks the server about the account's credentials.
func (f *Finder) Session(ctx context.Context) (Session, error) {
	token := f.platform.Header.Get("Authorization")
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
			}](ctx, f, query{method: "com.atproto.server.getSession", private: &Service{Host: f.platform.Host}})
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
