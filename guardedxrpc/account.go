package guardedxrpc

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// accountOf returns the account that writes to repo, or that sends messages if
// repo is unset. Nothing here needs verifying: if it is not the account of the
// credentials, the server stores nothing.
func accountOf(ctx context.Context, f *lookup.Finder, header http.Header, repo syntax.AtIdentifier) (syntax.DID, error) {
	if did, err := repo.AsDID(); err == nil {
		return did, nil
	}
	if did := subjectOf(header.Get("Authorization")); did != "" {
		return did, nil
	}
	if handle, err := repo.AsHandle(); err == nil {
		if did, err := f.Resolve(ctx, handle); did != "" || err != nil {
			return did, unavailable(err)
		}
	}
	s, err := f.Session(ctx)
	if err != nil {
		return "", unavailable(fmt.Errorf("finding which account is logged in: %w", err))
	}
	return s.DID, nil
}

// subjectOf returns the account that a token names, or "" if it is opaque.
func subjectOf(authorization string) syntax.DID {
	parts := strings.Split(authorization, ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct {
		Subject syntax.DID `json:"sub"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	return claims.Subject
}

// platformOf returns the way to make lookups where req is going, and as whom.
func (t *Transport) platformOf(req *http.Request, route operation.Route) lookup.Platform {
	prefix, _, _ := cutXRPC(req.URL.EscapedPath())
	host := (&url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host}).String() + prefix
	p := t.platform(host, req.Header)
	if route.IsChat() {
		p.Chat = &lookup.Service{Host: host, Proxy: req.Header.Get(lookup.ProxyHeader)}
	}
	if signed(req) {
		p.AsAccount = func(lookup *http.Request, method syntax.NSID) (*http.Response, error) {
			if t.signer == nil || t.signer.Auth == nil {
				return nil, errors.New("only an OAuth session can sign this lookup; guard its client with WrapAPI")
			}
			return t.signer.Auth.DoWithAuth(t.signer.Client, lookup, method)
		}
	}
	return p
}

// platform returns the way to make lookups at host with the token in header.
func (t *Transport) platform(host string, header http.Header) lookup.Platform {
	return lookup.Platform{
		Host: host, Header: header, Client: t.lookups,
		AsAccount: func(req *http.Request, _ syntax.NSID) (*http.Response, error) {
			if token := header.Get("Authorization"); token != "" {
				req.Header.Set("Authorization", token)
			}
			return t.lookups.Do(req)
		},
	}
}

// signed reports whether req has an OAuth proof, which is good for one use.
func signed(req *http.Request) bool { return req.Header.Get("DPoP") != "" }
