package guardedxrpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const howToSeal = "the write belongs to no sealed batch; call batch, err := guardedxrpc.Seal(ctx, client, items...) " +
	"and send under batchctx.NewContext(ctx, batch), or use guardedxrpc.Send, or construct the client with guardedxrpc.AutoSeal()"

// write hands a request to the engine, and makes an HTTP response of its answer.
func (t *Transport) write(req *http.Request, route operation.Route) (*http.Response, error) {
	ctx := req.Context()
	body, err := readBody(req)
	if checked := marksOf(ctx).checkedBody; err == nil && checked != nil && bytes.Equal(checked, body) {
		return t.post(ctx, req, body)
	}
	call := engine.Call{
		OneAttempt: signed(req),
		Deliver:    func(ctx context.Context, body []byte) engine.Delivery { return t.deliver(ctx, req, body) },
		Upload: func(ctx context.Context, mime string, blob engine.Blob) error {
			return t.uploadFor(ctx, req, mime, blob)
		},
	}
	if err == nil {
		call.Request, err = operation.Parse(route, body)
	}
	if err != nil {
		return nil, badRequest("the body of %s cannot be checked: %v", route, err)
	}
	if err := t.checkBlobLinks(body); err != nil {
		return nil, err
	}

	batch, sealed := batchctx.FromContext(ctx)
	switch {
	case t.invalid != nil:
		return nil, t.invalid
	case sealed && batch.ID() == "":
		return nil, engine.Refuse("", engine.RuleSeal, "the context holds a nil or zero batch, which authorises nothing; check the error from Seal")
	case !sealed && !t.autoSeal:
		return nil, engine.Refuse("", engine.RuleSeal, howToSeal)
	}
	call.Batch = batch.ID()
	call.Part = marksOf(ctx).part

	e, err := t.engine(t.platformOf(req, route))
	if err != nil {
		return nil, err
	}
	e.Credentials = t.credentials
	resp, err := e.Write(ctx, call)
	if err != nil {
		return nil, err
	}
	return httpResponse(req, resp), nil
}

// readBody returns the body of a write, unless the PDS would decode it into
// something else first.
func readBody(req *http.Request) ([]byte, error) {
	var contentTypes []string
	for name, values := range req.Header { // A name need not be canonical.
		if strings.EqualFold(name, "Content-Type") {
			contentTypes = append(contentTypes, values...)
		} else if encoding := strings.Join(values, ", "); strings.EqualFold(name, "Content-Encoding") && !strings.EqualFold(encoding, "identity") {
			return nil, fmt.Errorf("its Content-Encoding is %q; send it uncompressed", encoding)
		}
	}
	contentType := strings.Join(contentTypes, ", ")
	mediaType, params, err := mime.ParseMediaType(contentType)
	if charset, ok := params["charset"]; err != nil || mediaType != "application/json" || ok && !strings.EqualFold(charset, "utf-8") {
		return nil, fmt.Errorf("its Content-Type is %q; send application/json in UTF-8", contentType)
	}
	if req.Body == nil {
		return nil, errors.New("it has no body")
	}
	return io.ReadAll(io.LimitReader(req.Body, operation.MaxBytes+1))
}

// platformOf returns the way to make lookups where req is going, and as whom.
func (t *Transport) platformOf(req *http.Request, route operation.Route) lookup.Platform {
	p := lookup.Platform{Host: hostOf(req), Header: req.Header, HTTP: t.lookups}
	if signed(req) {
		p.Sign, p.Prove = t.sign, t.prove
	}
	if route.IsChat() {
		p.Chat = &lookup.Service{Host: p.Host, Proxy: req.Header.Get(lookup.ProxyHeader)}
	}
	return p
}

// sign sends a lookup as the OAuth session.
func (t *Transport) sign(query *http.Request, method syntax.NSID) (*http.Response, error) {
	if t.signer == nil || t.signer.Auth == nil {
		return nil, lookup.ErrUnsigned
	}
	return t.signer.Auth.DoWithAuth(t.signer.Client, query, method)
}

// hostOf returns what comes before /xrpc/ in req's URL.
func hostOf(req *http.Request) string {
	prefix, _, _ := cutXRPC(req.URL.EscapedPath())
	return (&url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host}).String() + prefix
}

// signed reports whether req has an OAuth proof, which is good for one use.
func signed(req *http.Request) bool { return req.Header.Get("DPoP") != "" }

func httpResponse(req *http.Request, r *engine.Response) *http.Response {
	header := r.Header.Clone()
	if header == nil {
		header = http.Header{"Content-Type": {"application/json; charset=utf-8"}}
	}
	header.Del("Content-Length")
	return &http.Response{
		Status: fmt.Sprintf("%d %s", r.Status, http.StatusText(r.Status)), StatusCode: r.Status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Body: io.NopCloser(bytes.NewReader(r.Body)), ContentLength: int64(len(r.Body)),
		Request: req,
	}
}

// deliver makes one attempt at a write that the engine has claimed, to the URL
// and with the headers of the caller's request.
func (t *Transport) deliver(ctx context.Context, caller *http.Request, body []byte) engine.Delivery {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var trace attemptTrace
	resp, err := t.post(marks{checkedBody: body}.on(trace.attach(ctx, cancel)), caller, body)
	if err != nil {
		return engine.Delivery{Err: err, NeverConnected: trace.neverConnected()}
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, lookup.MaxResponse))
	d := engine.Delivery{Response: &engine.Response{Status: resp.StatusCode, Header: resp.Header, Body: body}, Err: err}
	if resp.StatusCode/100 == 2 {
		return d
	}
	denial := lookup.ReadDenial(resp, body, caller.Header)
	if d.Err = denial; resp.StatusCode/100 == 3 {
		d.Err = fmt.Errorf("%w: a write is not redirected; set the client's host to the account's PDS", denial)
	} else if denial.Lasting || resp.StatusCode == http.StatusTooManyRequests {
		d.Response = engine.Relay(denial) // Its message has gained a hint.
	}
	return d
}

// post is the only place from which a guarded write leaves.
func (t *Transport) post(ctx context.Context, caller *http.Request, body []byte) (*http.Response, error) {
	// With no GetBody, net/http can neither replay it nor follow a redirect.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "", io.NopCloser(bytes.NewReader(body)))
	if err != nil {
		return nil, err
	}
	req.URL, req.Host, req.ContentLength = new(*caller.URL), caller.Host, int64(len(body))
	copyHeaders(req, caller)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(attemptHeader, "1")
	resp, err := t.direct.RoundTrip(req)
	if err == nil && resp == nil {
		err = fmt.Errorf("%T returned neither a response nor an error", t.direct)
	} else if err == nil && resp.Body == nil {
		resp.Body = http.NoBody
	}
	return resp, err
}

// copyHeaders gives req the caller's headers, less those that are about its own
// body, its answer's encoding or sending it twice.
func copyHeaders(req, caller *http.Request) {
	for name, values := range caller.Header {
		switch strings.TrimPrefix(strings.ToLower(name), "x-") {
		case "content-type", "content-length", "accept-encoding", "idempotency-key":
		default:
			req.Header[name] = values
		}
	}
}

// attemptHeader marks a write's request. A trace is not told which request it
// is reporting, and the caller's middleware may make others with the same
// context.
const attemptHeader = "Bskyguard-Write"

// An attemptTrace follows what net/http does with one attempt at a write.
type attemptTrace struct {
	mu    sync.Mutex
	asked bool     // for a connection
	conn  net.Conn // the latest that it got
	sends int      // of the write

	// Of the request whose headers are being written.
	marked, hasBody bool
}

// attach returns a context that reports to the trace. If the caller's middleware
// sends the write a second time, which withoutRetries cannot always prevent, the
// trace cancels it and closes its connection before its body is written.
func (t *attemptTrace) attach(ctx context.Context, cancel func()) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { t.update(func() { t.asked = true }) },
		GotConn: func(info httptrace.GotConnInfo) { t.update(func() { t.conn = info.Conn }) },
		WroteHeaderField: func(name string, _ []string) {
			t.update(func() {
				t.marked = t.marked || strings.EqualFold(name, attemptHeader)
				t.hasBody = t.hasBody || strings.EqualFold(name, "Content-Length") || strings.EqualFold(name, "Transfer-Encoding")
			})
		},
		WroteHeaders: func() {
			t.update(func() {
				// A read that only copied the write's headers is not the write.
				if t.marked && t.hasBody {
					if t.sends++; t.sends > 1 {
						cancel()
						_ = t.conn.Close()
					}
				}
				t.marked, t.hasBody = false, false
			})
		},
	})
}

func (t *attemptTrace) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// neverConnected reports whether the request certainly did not leave. It is false
// for a transport that does not report to a trace.
func (t *attemptTrace) neverConnected() (never bool) {
	t.update(func() { never = t.asked && t.conn == nil })
	return never
}

// prove sends a lookup or an upload with a new proof from the OAuth session. If the
// server wants a new nonce or token, its challenge becomes the answer to the write, so
// the session renews itself once and for both.
func (t *Transport) prove(query *http.Request) (*http.Response, error) {
	if t.signer == nil || t.signer.Auth == nil {
		return nil, lookup.ErrUnsigned
	}
	session, ok := t.signer.Auth.(interface {
		NewHostDPoP(method, url string) (string, error)
	})
	if !ok {
		_, method, _ := cutXRPC(query.URL.Path)
		return t.sign(query, syntax.NSID(method))
	}
	address := *query.URL
	address.RawQuery = ""
	proof, err := session.NewHostDPoP(query.Method, address.String())
	if err != nil {
		return nil, err
	}
	query.Header.Set("DPoP", proof)
	return (&http.Client{Transport: t.direct, CheckRedirect: noRedirects}).Do(query)
}
