package guardedxrpc

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// answer gives the caller the recorded results, as the server would have.
func (w *write) answer() (*http.Response, error) {
	results := make([]operation.Result, len(w.slots))
	for n, s := range w.slots {
		results[n] = s.result
	}
	body, err := w.request.Response(w.account, results)
	if err != nil {
		return nil, outcomeUnknown(w.batchID, err)
	}
	return w.respond(http.StatusOK, nil, body), nil
}

// relay answers the write with the denial of one of its lookups, which the
// write would have met too, so that the caller refreshes its token.
func (w *write) relay(d *lookup.Denial) (*http.Response, error) {
	body, err := json.Marshal(xrpc.XRPCError{ErrStr: d.Name, Message: d.Message})
	if err != nil {
		return nil, unavailable(d)
	}
	return w.respond(d.Status, d.Header, body), nil
}

func (w *write) respond(status int, header http.Header, body []byte) *http.Response {
	if header = header.Clone(); header == nil {
		header = http.Header{"Content-Type": {"application/json; charset=utf-8"}}
	}
	header.Del("Content-Length")
	return &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
		Request: w.caller,
	}
}
