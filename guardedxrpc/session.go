package guardedxrpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A session is a guarded client as it stands for one call to this package.
type session struct {
	*engine.Engine
	account syntax.DID // "" until login

	guard    *Transport
	platform lookup.Platform
	client   lexutil.LexClient
	// through returns a copy of client whose calls go to another service.
	through func(*lookup.Service) lexutil.LexClient
}

func openSession(c lexutil.LexClient) (s *session, err error) {
	switch c := c.(type) {
	case *Client:
		s = xrpcSession(c.inner())
	case *xrpc.Client:
		s = xrpcSession(c)
	case *atclient.APIClient:
		s = apiSession(c)
	}
	if s == nil {
		return nil, ErrNotGuarded
	}
	if s.Engine, err = s.guard.engine(s.platform); err != nil {
		return nil, err
	}
	if s.Platform.Host == "" {
		return nil, badRequest("the client has no Host")
	}
	s.Credentials = s.credentials
	return s, nil
}

// login is openSession for a call that acts as the account.
func login(ctx context.Context, c lexutil.LexClient) (*session, error) {
	s, err := openSession(c)
	if err == nil && s.account == "" {
		s.account, err = s.Finder().Account(ctx, "")
		err = engine.Unavailable(err)
	}
	return s, err
}

func xrpcSession(c *xrpc.Client) *session {
	if c == nil || guardOf(c.Client) == nil {
		return nil
	}
	header := http.Header{}
	if c.UserAgent != nil {
		header.Set("User-Agent", *c.UserAgent)
	}
	for name, value := range c.Headers {
		header.Set(name, value)
	}
	if c.Auth != nil {
		header.Set("Authorization", "Bearer "+c.Auth.AccessJwt)
	}
	s := &session{guard: guardOf(c.Client), client: c}
	s.platform = lookup.Platform{Host: c.Host, Header: header, HTTP: s.guard.lookups}
	s.through = func(to *lookup.Service) lexutil.LexClient {
		other := *c
		other.Host, other.Headers = to.Host, map[string]string{}
		for name, value := range c.Headers {
			other.Headers[http.CanonicalHeaderKey(name)] = value
		}
		other.Headers[lookup.ProxyHeader] = to.Proxy
		return &other
	}
	return s
}

func apiSession(c *atclient.APIClient) *session {
	if c == nil || guardOf(c.Client) == nil {
		return nil
	}
	host := c.Host
	if u, err := url.Parse(host); err == nil && u.Host != "" {
		host = u.Scheme + "://" + u.Host // An atclient ignores the path.
	}
	s := &session{guard: guardOf(c.Client), client: c}
	s.platform = lookup.Platform{Host: host, Header: c.Headers, HTTP: s.guard.lookups}
	s.through = func(to *lookup.Service) lexutil.LexClient {
		other := *c
		other.Host, other.Headers = to.Host, http.Header{}
		maps.Copy(other.Headers, c.Headers)
		other.Headers.Set(lookup.ProxyHeader, to.Proxy)
		return &other
	}
	if c.Auth != nil {
		s.platform.Sign = func(req *http.Request, method syntax.NSID) (*http.Response, error) {
			return c.Auth.DoWithAuth(c.Client, req, method)
		}
	}
	if c.AccountDID != nil {
		s.account = *c.AccountDID
	}
	return s
}

// Post implements [engine.Client].
func (s *session) Post(ctx context.Context, batchID string, p engine.Part, route operation.Route, body []byte, chat *lookup.Service) ([]byte, error) {
	client := s.client
	if chat != nil {
		client = s.through(chat)
	}
	ctx = batchctx.NewContext(marks{part: p}.on(ctx), (*batchctx.Batch)(draft.NewBatch(batchID)))
	var out bytes.Buffer
	err := client.LexDo(ctx, http.MethodPost, "application/json", string(route), nil, bytes.NewReader(body), &out)
	return out.Bytes(), s.withRemedy(err)
}

// Upload implements [engine.Client].
func (s *session) Upload(ctx context.Context, mime string, blob engine.Blob) error {
	return s.client.LexDo(marks{isKept: true}.on(ctx), http.MethodPost, mime, uploadBlob, nil, blob.NewReader(), nil)
}

var errLogInAgain = errors.New(lookup.LogInAgain)

// withRemedy adds what to do if err is the end of a session that renews its own
// token: a 401 that it let through, or a refresh that was turned down.
func (s *session) withRemedy(err error) error {
	if err == nil || s.platform.Sign == nil {
		return err
	}
	if status, _ := serversAnswer(err); status == http.StatusUnauthorized || lookup.RenewalFailed(err) {
		return fmt.Errorf("%w: %w", errLogInAgain, err)
	}
	return err
}

// TurnsAway implements [engine.Client].
func (*session) TurnsAway(err error) bool {
	status, name := serversAnswer(err)
	return status == http.StatusTooManyRequests || status == http.StatusUnauthorized || errors.Is(err, errLogInAgain) ||
		name == "ExpiredToken" || name == "InvalidToken" || name == "ScopeMissingError"
}

// serversAnswer returns the status and the error name in err, however the client
// reports them. The status is 0 if no server answered.
func serversAnswer(err error) (status int, name string) {
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		return e.StatusCode, e.Name
	}
	if e, ok := errors.AsType[*xrpc.Error](err); ok {
		status = e.StatusCode
	}
	if e, ok := errors.AsType[*xrpc.XRPCError](err); ok {
		name = e.ErrStr
	}
	return status, name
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
