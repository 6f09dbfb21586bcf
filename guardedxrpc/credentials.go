package guardedxrpc

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/go-json-experiment/json"
)

// maxLogin is far more than the body of any login.
const maxLogin = 16 << 10

// notePassword keeps the password of a login that passes through the guard, so
// that the secret guard can find it in a later write. It returns the request to
// send in place of req, whose body it has read.
func (t *Transport) notePassword(req *http.Request) *http.Request {
	if req.Body == nil || !strings.HasSuffix(req.URL.Path, "/com.atproto.server.createSession") {
		return req
	}
	// After an error the rest of the body is still sent, and fails again there.
	start, _ := io.ReadAll(io.LimitReader(req.Body, maxLogin))
	var login struct {
		Password string `json:"password"`
	}
	if json.Unmarshal(start, &login) == nil {
		t.password.Store(&login.Password)
	}
	again := *req
	again.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), req.Body), req.Body}
	return &again
}

// credentials returns the secrets that the guard knows of without a client in
// hand. It does not ask an atclient for its tokens, since a refresh holds their
// lock while it uses the transport.
func (t *Transport) credentials(ctx context.Context) []string {
	all := slices.Clone(t.secrets)
	if password := t.password.Load(); password != nil {
		all = append(all, *password)
	}
	if t.signer != nil {
		if auth, ok := t.signer.Auth.(interface {
			Secrets(context.Context) []string
		}); ok {
			all = append(all, auth.Secrets(ctx)...)
		}
	}
	return all
}

// credentials adds the client's tokens to what its guard knows.
func (s *session) credentials(ctx context.Context) []string {
	all := s.guard.credentials(ctx)
	switch c := s.client.(type) {
	case *xrpc.Client:
		if c.Auth != nil {
			all = append(all, c.Auth.AccessJwt, c.Auth.RefreshJwt)
		}
	case *atclient.APIClient:
		if auth, ok := c.Auth.(*atclient.PasswordAuth); ok {
			access, refresh := auth.GetTokens()
			all = append(all, access, refresh)
		}
	}
	return all
}
