// Package httplookup makes package lookup's queries over HTTP, and reads the
// answers with which a server turns a request down.
package httplookup

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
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

// LogInAgain is the remedy for a session that could not renew its own token.
const LogInAgain = "the session was rejected and could not be renewed; log in again"

// RenewalFailed reports whether err is an OAuth session giving up on its token, for
// some reason other than a lost connection or a server's failure. indigo gives those
// errors no type.
func RenewalFailed(err error) bool {
	if err == nil || errors.As(err, new(*url.Error)) || strings.Contains(err.Error(), "(HTTP 5") {
		return false
	}
	return strings.Contains(err.Error(), "failed to refresh OAuth tokens") || strings.Contains(err.Error(), "OAuth client ran out of request retries")
}

// ReadDenial reads the answer to a request that had the headers sent. It adds to
// the server's message what the caller can do about it.
func ReadDenial(resp *http.Response, body []byte, sent http.Header) *lookup.Denial {
	var e xrpc.XRPCError
	_ = json.Unmarshal(body, &e) // A proxy's error page has only its status to give.
	return newDenial(resp.StatusCode, resp.Header, e.ErrStr, e.Message, sent)
}

func newDenial(status int, header http.Header, name, message string, sent http.Header) *lookup.Denial {
	// A server that quotes the token must not get it into the ledger.
	if token := token(sent); token != "" {
		message = strings.ReplaceAll(message, token, "[token]")
	}
	d := &lookup.Denial{Status: status, Header: header, Name: name, Message: message}
	cause := &xrpc.Error{StatusCode: status}
	switch {
	case name == "ScopeMissingError":
		d.Lasting = true
		d.Message += " (add that scope to the OAuth client and log in again; trying again will not help)"
	case name == "InvalidToken" && sent.Get(ProxyHeader) != "":
		d.Lasting = true
		d.Message += " (the app password may lack DM access, so make one that has it; refreshing the session will not help)"
	case status == http.StatusTooManyRequests:
		if d.Header, cause.Ratelimit = rateLimit(header); cause.Ratelimit != nil {
			d.Message += " (try again at " + plain.Time(cause.Ratelimit.Reset) + ")"
		}
	}
	cause.Wrapped, d.Cause = &xrpc.XRPCError{ErrStr: name, Message: d.Message}, cause
	return d
}

// rateLimit reads when a 429 ends, and returns nil if its header does not say.
// A server may give only one of Retry-After and RateLimit-Reset, and each reader
// knows only one, so the header that is returned has both.
func rateLimit(header http.Header) (http.Header, *xrpc.RatelimitInfo) {
	// The reset is a time on the server's clock.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now().Truncate(time.Second)
	}
	info := &xrpc.RatelimitInfo{Policy: header.Get("RateLimit-Policy")}
	if unix, err := strconv.ParseInt(header.Get("RateLimit-Reset"), 10, 64); err == nil {
		info.Reset = time.Unix(unix, 0)
	} else if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		info.Reset = now.Add(time.Duration(seconds) * time.Second)
	} else if info.Reset, err = http.ParseTime(header.Get("Retry-After")); err != nil {
		return header, nil
	}
	info.Limit, _ = strconv.Atoi(header.Get("RateLimit-Limit"))

	header = header.Clone()
	header.Set("RateLimit-Reset", strconv.FormatInt(info.Reset.Unix(), 10))
	header.Set("RateLimit-Limit", strconv.Itoa(info.Limit)) // Without it, indigo ignores the reset.
	if header.Get("Retry-After") == "" {
		header.Set("Retry-After", strconv.Itoa(int(max(0, info.Reset.Sub(now).Seconds()))))
	}
	return header, info
}

func token(header http.Header) string {
	_, token, _ := strings.Cut(header.Get("Authorization"), " ")
	return token
}
