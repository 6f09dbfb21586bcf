// Package lookup asks the platform what the guards and the ledger need to know, and
// reads the answers with which a server turns a request down. It never writes.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/plain"
)

const (
	// ProxyHeader names the service that a PDS passes a request on to.
	ProxyHeader = "Atproto-Proxy"
	// MaxResponse is the most that is read of any response.
	MaxResponse = 8 << 20
	// LogInAgain is the remedy for a session that could not renew its own token.
	LogInAgain = "the session was rejected and could not be renewed; log in again"

	// product is added to the User-Agent of a lookup, so that whoever runs a server
	// can tell the guard's reads from the agent's own.
	product = "bskyguard"
	// timeout bounds a lookup, whatever http.Client a session sends it with.
	timeout = 30 * time.Second
)

// errOffline is the error of every lookup on the zero Platform.
var errOffline = errors.New("it needs the platform, and this check is offline")

// ErrUnsigned is the error of a private lookup for which there are no credentials.
var ErrUnsigned = errors.New("only an OAuth session can sign this lookup; guard its client with WrapAPI")

// A Platform is the way to ask the server that one caller writes to.
type Platform struct {
	Host string // what comes before /xrpc/
	// Chat is where chat calls go. If it is nil, the session says.
	Chat *Service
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

// Token returns the account's access token, or "" if its client hides it.
func (p Platform) Token() string { return token(p.Header) }

func token(header http.Header) string {
	_, token, _ := strings.Cut(header.Get("Authorization"), " ")
	return token
}

// A Service is a host, and the service that it is to pass a request on to.
type Service struct{ Host, Proxy string }

// A query is one read.
type query struct {
	method syntax.NSID
	params url.Values
	// private is where to ask with the account's credentials. If it is nil, the
	// Platform's Host is asked without them.
	private *Service
	appView bool // the PDS passes it on to the AppView
}

// get makes q, within the bound on concurrent lookups, and decodes the answer.
func get[T any](ctx context.Context, f *Finder, q query) (out T, err error) {
	if f.platform.Host == "" {
		return out, errOffline
	}
	if err = f.slots.Acquire(ctx, 1); err == nil {
		defer f.slots.Release(1)
		var body []byte
		if body, err = f.platform.get(ctx, q); err == nil {
			// One stranger's broken text must not spoil the answer about the others.
			err = json.Unmarshal(body, &out, jsontext.AllowInvalidUTF8(true))
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", q.method.Name(), err)
	}
	return out, err
}

// get makes q, and returns as [Do] does.
func (p Platform) get(ctx context.Context, q query) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	service := Service{Host: p.Host}
	if q.private != nil {
		service = *q.private
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, service.Host+"/xrpc/"+q.method.String(), nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = q.params.Encode()
	for name, values := range p.Header {
		switch http.CanonicalHeaderKey(name) {
		case "Dpop", ProxyHeader, "Content-Type", "Content-Length", "Accept-Encoding":
		case "Authorization":
			if q.private != nil && p.Sign == nil {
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

	send := p.HTTP.Do
	if q.appView && p.Prove != nil {
		req.Header.Set("Authorization", p.Header.Get("Authorization"))
		send = p.Prove
	} else if q.private != nil && p.Sign != nil {
		send = func(req *http.Request) (*http.Response, error) { return p.sign(req, q.method) }
	}
	return Do(send, req)
}

// Do sends req, and returns the body of a successful answer. Any other answer is a [*Denial].
func Do(send func(*http.Request) (*http.Response, error), req *http.Request) ([]byte, error) {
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
func (p Platform) sign(req *http.Request, method syntax.NSID) (*http.Response, error) {
	resp, err := p.Sign(req, method)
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

// A Denial is a server's answer other than success, to a lookup or to a write.
type Denial struct {
	Status  int // of HTTP
	Header  http.Header
	Name    string
	Message string
	// Lasting is set if the same credentials will always get this answer. Message
	// then says what to change.
	Lasting bool
	// Cause is the same answer as indigo would report it, so that an agent's
	// own check for an expired token finds it.
	Cause error
}

func (d *Denial) Error() string {
	s := strings.TrimSpace(fmt.Sprintf("HTTP %d %.100s", d.Status, d.Name))
	if d.Message != "" {
		s += fmt.Sprintf(": %.400s", d.Message)
	}
	return plain.Line(s)
}

func (d *Denial) Unwrap() error { return d.Cause }

// WantsRefresh reports whether the caller could cure d with new credentials.
func (d *Denial) WantsRefresh() bool { return d.Status == 401 || d.Name == "ExpiredToken" }

// denialOf returns the denial in err, or a zero one.
func denialOf(err error) *Denial {
	d, _ := errors.AsType[*Denial](err)
	return cmp.Or(d, new(Denial))
}

// Lasts reports whether err is a denial that trying again will not lift.
func Lasts(err error) bool { return denialOf(err).Lasting }

// Denied reports whether err is a 400 with the error name.
func Denied(err error, name string) bool {
	d := denialOf(err)
	return d.Status == 400 && d.Name == name
}

// unserved reports whether the server has no such method, or nowhere to pass it.
func (d *Denial) unserved() bool {
	return d.Status == 501 || d.Status == 404 || d.Name == "MethodNotImplemented" || d.Name == "XRPCNotSupported" ||
		strings.HasPrefix(d.Message, "No service configured")
}

// challengesProof reports whether an OAuth session would renew itself on seeing d.
func (d *Denial) challengesProof() bool {
	return d.Status == 401 && slices.ContainsFunc(d.Header["Www-Authenticate"], func(v string) bool { return strings.HasPrefix(v, "DPoP") })
}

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
func ReadDenial(resp *http.Response, body []byte, sent http.Header) *Denial {
	var e xrpc.XRPCError
	_ = json.Unmarshal(body, &e) // A proxy's error page has only its status to give.
	return newDenial(resp.StatusCode, resp.Header, e.ErrStr, e.Message, sent)
}

func newDenial(status int, header http.Header, name, message string, sent http.Header) *Denial {
	// A server that quotes the token must not get it into the ledger.
	if token := token(sent); token != "" {
		message = strings.ReplaceAll(message, token, "[token]")
	}
	d := &Denial{Status: status, Header: header, Name: name, Message: message}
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
