// Package lookup asks the platform what the guards and the ledger need to
// know. It only reads.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
)

// ProxyHeader names the service that a PDS passes a request on to.
const ProxyHeader = "Atproto-Proxy"

// ErrOffline is the error of every lookup on the zero Platform.
var ErrOffline = errors.New("it needs the platform, and this check is offline")

// A Platform is the way to the server that an account writes to.
type Platform struct {
	Host string // what comes before /xrpc/
	// Header is what the caller sends with its own requests. Lookups leave
	// out its credentials, and its proxy, which would choose who answers.
	Header http.Header
	Client *http.Client
	// AsAccount sends a request with the account's credentials.
	AsAccount func(req *http.Request, method syntax.NSID) (*http.Response, error)
	// Chat is where chat calls go. If it is nil, the session says.
	Chat *Service
}

// A Service is a host and the value of its ProxyHeader.
type Service struct{ Host, Proxy string }

type query struct {
	method  syntax.NSID
	params  url.Values
	private *Service // nil if it needs no token
}

// get makes q, within the bound on concurrent lookups.
func get[T any](ctx context.Context, f *Finder, q query) (out T, err error) {
	if f.platform.Host == "" {
		return out, ErrOffline
	}
	if err = f.slots.Acquire(ctx, 1); err == nil {
		defer f.slots.Release(1)
		var body []byte
		if body, err = f.platform.fetch(ctx, q); err == nil {
			err = json.Unmarshal(body, &out)
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", q.method.Name(), err)
	}
	return out, err
}

func (p Platform) fetch(ctx context.Context, q query) ([]byte, error) {
	service, send := Service{Host: p.Host}, p.Client.Do
	if q.private != nil {
		service = *q.private
		send = func(req *http.Request) (*http.Response, error) { return p.AsAccount(req, q.method) }
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, service.Host+"/xrpc/"+q.method.String(), nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = q.params.Encode()
	for name, values := range p.Header {
		switch http.CanonicalHeaderKey(name) {
		case "Authorization", "Dpop", ProxyHeader, "Content-Type", "Content-Length", "Accept-Encoding":
		default:
			req.Header[name] = values
		}
	}
	if service.Proxy != "" {
		req.Header.Set(ProxyHeader, service.Proxy)
	}

	resp, err := send(req)
	if e, ok := errors.AsType[*atclient.APIError](err); ok { // Its password auth reads a 400 itself.
		return nil, newDenial(e.StatusCode, nil, e.Name, e.Message, req.Header)
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxResponse))
	if err == nil && resp.StatusCode != http.StatusOK {
		return nil, ReadDenial(resp, body, req.Header)
	}
	return body, err
}
