package guardedxrpc

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A session is a guarded client as it stands for one call to this package.
type session struct {
	guard    *Transport
	ledger   *journal.Journal
	platform lookup.Platform
	account  syntax.DID // "" until login

	client lexutil.LexClient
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
	if s.ledger, err = s.guard.journal(); err == nil && s.platform.Host == "" {
		err = refuse("", ruleRequest, "the client has no Host")
	}
	return s, err
}

// login is openSession for a call that acts as the account.
func login(ctx context.Context, c lexutil.LexClient) (*session, error) {
	s, err := openSession(c)
	if err == nil && s.account == "" {
		s.account, err = accountOf(ctx, s.finder(), s.platform.Header, "")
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
	t := guardOf(c.Client)
	return &session{guard: t, platform: t.platform(c.Host, header), client: c, through: func(to *lookup.Service) lexutil.LexClient {
		other := *c
		other.Host, other.Headers = to.Host, map[string]string{}
		for name, value := range c.Headers {
			other.Headers[http.CanonicalHeaderKey(name)] = value
		}
		other.Headers[lookup.ProxyHeader] = to.Proxy
		return &other
	}}
}

func apiSession(c *atclient.APIClient) *session {
	if c == nil || guardOf(c.Client) == nil {
		return nil
	}
	host := c.Host
	if u, err := url.Parse(host); err == nil && u.Host != "" {
		host = u.Scheme + "://" + u.Host // An atclient ignores the path.
	}
	t := guardOf(c.Client)
	s := &session{guard: t, platform: t.platform(host, c.Headers), client: c, through: func(to *lookup.Service) lexutil.LexClient {
		other := *c
		other.Host, other.Headers = to.Host, http.Header{}
		maps.Copy(other.Headers, c.Headers)
		other.Headers.Set(lookup.ProxyHeader, to.Proxy)
		return &other
	}}
	if c.Auth != nil {
		s.platform.AsAccount = func(req *http.Request, method syntax.NSID) (*http.Response, error) {
			return c.Auth.DoWithAuth(c.Client, req, method)
		}
	}
	if c.AccountDID != nil {
		s.account = *c.AccountDID
	}
	return s
}

func (s *session) finder() *lookup.Finder {
	return lookup.New(s.platform, &s.guard.cache, s.ledger.Now())
}

// receipt reads a batch's receipt even if ctx has ended, since that is when a
// caller most needs it.
func (s *session) receipt(ctx context.Context, batchID string) (ledgerfile.Receipt, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultTimeout)
	defer cancel()
	r, err := (*ledgerfile.Ledger)(s.ledger).Receipt(ctx, batchID)
	return r, ledgerError(batchID, err)
}

func sameAccount(b *journal.Batch, account syntax.DID) error {
	if b.Account != account {
		return refuse(b.ID, ruleSeal, fmt.Sprintf("the batch was sealed for %s, and this write is by %s", b.Account, account))
	}
	return nil
}
