// Package httplookup makes package lookup's queries over HTTP, and reads the
// answers with which a server turns a request down.
package httplookup

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup"
)

// ProxyHeader names the service that a PDS passes a request on to.
const ProxyHeader = "Atproto-Proxy"

// product is added to the User-Agent of a lookup, so that whoever runs a server
// can tell the guard's reads from the agent's own.
const product = "bskyguard"

// MaxResponse is the most that is read of any response.
const MaxResponse = 8 << 20

// timeout bounds a lookup, whatever http.Client a session sends it with.
const timeout = 30 * time.Second

// A Client makes the lookups that go with one caller's requests.
type Client struct {
	Host string // what comes before /xrpc/
	// Header is what the caller sends with its own requests. Lookups leave
	// out its proxy, which would choose who answers, and send its token only
	// with a private query.
	Header http.Header
	HTTP   *http.Client
	// Sign, if set, sends private queries. It is for a session that keeps
	// its own credentials.
	Sign func(req *http.Request, method syntax.NSID) (*http.Response, error)
	// Prove, if set, sends the AppView's queries in place of Sign: once, with
	// Header's token and a proof of their own. It is for a caller whose write is
	// already signed, and would go stale if a lookup renewed the session.
	Prove func(req *http.Request) (*http.Response, error)
}

// Platform returns c as package lookup takes it.
func (c Client) Platform() lookup.Platform {
	return lookup.Platform{Host: c.Host, Token: token(c.Header), Get: c.get}
}

func (c Client) get(ctx context.Context, q lookup.Query) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	service := lookup.Service{Host: c.Host}
	if q.Private != nil {
		service = *q.Private
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, service.Host+"/xrpc/"+q.Method.String(), nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = q.Params.Encode()
	for name, values := range c.Header {
		switch http.CanonicalHeaderKey(name) {
		case "Dpop", ProxyHeader, "Content-Type", "Content-Length", "Accept-Encoding":
		case "Authorization":
			if q.Private != nil && c.Sign == nil {
				req.Header["Authorization"] = values
			}
		default:
			req.Header[name] = values
		}
	}
	if service.Proxy != "" {
		req.Header.Set(ProxyHeader, service.Proxy)
	}
	req.Header.Set("User-Agent", strings.TrimSpace(req.UserAgent()+" "+product))

	send := c.HTTP.Do
	if q.AppView && c.Prove != nil {
		req.Header.Set("Authorization", c.Header.Get("Authorization"))
		send = c.Prove
	} else if q.Private != nil && c.Sign != nil {
		send = func(req *http.Request) (*http.Response, error) { return c.sign(req, q.Method) }
	}
	resp, err := send(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxResponse))
	if err == nil && resp.StatusCode != http.StatusOK {
		return nil, ReadDenial(resp, body, req.Header)
	}
	return body, err
}

// sign sends req as the session. That renews its own token, so a rejection that
// gets past it will last.
func (c Client) sign(req *http.Request, method syntax.NSID) (*http.Response, error) {
	resp, err := c.Sign(req, method)
	e, read := errors.AsType[*atclient.APIError](err)
	reason := "the token was not accepted"
	switch {
	case read: // A password session reads a 400 itself.
		return nil, newDenial(e.StatusCode, nil, e.Name, e.Message, req.Header)
	case err == nil && resp.StatusCode == http.StatusUnauthorized:
		_ = resp.Body.Close()
	case RenewalFailed(err):
		reason = err.Error()
	default:
		return resp, err
	}
	d := newDenial(http.StatusUnauthorized, nil, "AuthenticationRequired", LogInAgain+" ("+reason+")", req.Header)
	d.Lasting = true
	return nil, d
}
