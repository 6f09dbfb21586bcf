package guardedxrpc

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A response is what the caller of a write is told. It is held in memory, so
// there is no body to close until it leaves the transport.
type response struct {
	status int
	header http.Header
	body   []byte
}

// answer gives the caller the recorded results, as the server would have.
func (w *write) answer() (*response, error) {
	results := make([]operation.Result, len(w.slots))
	for n, s := range w.slots {
		results[n] = s.result
	}
	body, err := w.request.Response(w.account, results)
	if err != nil {
		return nil, outcomeUnknown(w.batchID, err)
	}
	return &response{status: http.StatusOK, body: body}, nil
}

// relay returns a denial as the server gave it, with any hint that it gained.
func relay(d *lookup.Denial) *response {
	body, _ := json.Marshal(xrpc.XRPCError{ErrStr: d.Name, Message: d.Message}, jsontext.AllowInvalidUTF8(true))
	return &response{d.Status, d.Header, body}
}

// to returns r as the answer to req.
func (r *response) to(req *http.Request) *http.Response {
	header := r.header.Clone()
	if header == nil {
		header = http.Header{"Content-Type": {"application/json; charset=utf-8"}}
	}
	header.Del("Content-Length")
	return &http.Response{
		Status: fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)), StatusCode: r.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Body: io.NopCloser(bytes.NewReader(r.body)), ContentLength: int64(len(r.body)),
		Request: req,
	}
}
