package guardedxrpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/lookup/httplookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const howToSeal = "the write belongs to no sealed batch; call batch, err := guardedxrpc.Seal(ctx, client, items...) " +
	"and send under batchctx.NewContext(ctx, batch), or use guardedxrpc.Send, or construct the client with guardedxrpc.AutoSeal()"

// write hands a request to the engine, and makes an HTTP response of its answer.
func (t *Transport) write(req *http.Request, route operation.Route) (*http.Response, error) {
	ctx := req.Context()
	body, err := readBody(req)
	if err == nil && checkedAbove(ctx, body) {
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
	c := httplookup.Client{Host: hostOf(req), Header: req.Header, HTTP: t.lookups}
	if signed(req) {
		c.Sign = func(query *http.Request, method syntax.NSID) (*http.Response, error) {
			if t.signer == nil || t.signer.Auth == nil {
				return nil, lookup.ErrUnsigned
			}
			return t.signer.Auth.DoWithAuth(t.signer.Client, query, method)
		}
		c.Prove = t.prove
	}
	p := c.Platform()
	if route.IsChat() {
		p.Chat = &lookup.Service{Host: c.Host, Proxy: req.Header.Get(httplookup.ProxyHeader)}
	}
	return p
}

// hostOf returns what comes before /xrpc/ in req's URL.
func hostOf(req *http.Request) string {
	prefix, _, _ := cutXRPC(req.URL.EscapedPath())
	return (&url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host}).String() + prefix
}

// signed reports whether req has an OAuth proof, which is good for one use.
func signed(req *http.Request) bool { return req.Header.Get("DPoP") != "" }

func httpResponse(req *http.Request, r *engine.Response) *http.Response {
	header := http.Header(r.Header).Clone()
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
