package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	// writeTimeout covers a write's lookups, its attempts, and the search for
	// one whose answer was lost.
	writeTimeout = 30 * time.Second
	// streamTimeout is for a read or an upload, which can be a video.
	streamTimeout = 10 * time.Minute

	maxWriteBytes  = 1_000_000   // the PDS's own limit
	maxUploadBytes = 300_000_000 // that of a video
	// maxUploads bounds memory, since an image is held there to be cleaned. A
	// further upload waits its turn.
	maxUploads = 4
)

// upstreamFailure is the error's name where the PDS gave no answer to a request
// that is no write.
const upstreamFailure = "UpstreamFailure"

// read streams the answer to a query.
func (g *Gateway) read(w http.ResponseWriter, c call) *apiError {
	ctx, cancel := allowStreaming(w, c)
	defer cancel()
	return g.forward(ctx, w, c, nil, upstreamFailure)
}

// upload streams a blob to the PDS.
func (g *Gateway) upload(w http.ResponseWriter, c call) *apiError {
	if c.ContentLength > maxUploadBytes {
		return tooLarge(maxUploadBytes)
	}
	ctx, cancel := allowStreaming(w, c)
	defer cancel()
	if err := g.uploads.Acquire(ctx, 1); err != nil {
		return failureOf(err, upstreamFailure)
	}
	defer g.uploads.Release(1)

	body := io.NopCloser(http.MaxBytesReader(w, c.Body, maxUploadBytes))
	failure := g.forward(ctx, w, c, body, upstreamFailure)
	if failure != nil && failure.status < http.StatusInternalServerError {
		// Many clients read no answer until they have sent all, and would see only a broken pipe.
		_, _ = io.Copy(io.Discard, body)
	}
	return failure
}

// setting passes on a procedure that reaches nobody else.
func (g *Gateway) setting(w http.ResponseWriter, c call) *apiError {
	body, failure := readBody(w, c, maxWriteBytes)
	if failure != nil {
		return failure
	}
	ctx, cancel := context.WithTimeout(c.Context(), writeTimeout)
	defer cancel()
	return g.forward(ctx, w, c, bytes.NewReader(body), upstreamFailure)
}

// write hands a record or a message to the guard.
func (g *Gateway) write(w http.ResponseWriter, c call) *apiError {
	body, failure := readBody(w, c, maxWriteBytes)
	if failure != nil {
		return failure
	}
	// The guard takes a request's word for whose it is, because a PDS refuses
	// another account's repo. But a draft is recorded before any PDS sees it.
	// A body that cannot be parsed is the guard's to refuse.
	if parsed, err := operation.Parse(operation.Route(c.nsid), body); err == nil && parsed.Repo != "" && !g.isAccount(parsed.Repo.String()) {
		did, _ := g.Login.Account()
		return refused("the gateway writes only to its own account; set repo to %s", did)
	}
	// The write ends if the agent hangs up. The guard then knows that its caller
	// never got the result, and takes an equal request for a repeat.
	ctx, cancel := context.WithTimeout(c.Context(), writeTimeout)
	defer cancel()
	return g.forward(ctx, w, c, bytes.NewReader(body), "OutcomeUnknown")
}

// allowStreaming lifts the server's deadlines, which suit a small request.
func allowStreaming(w http.ResponseWriter, c call) (context.Context, context.CancelFunc) {
	deadline, control := time.Now().Add(streamTimeout), http.NewResponseController(w)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // They fail only where there are no deadlines.
	return context.WithDeadline(c.Context(), deadline)
}

func readBody(w http.ResponseWriter, c call, limit int64) ([]byte, *apiError) {
	if c.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, c.Body, limit))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, tooLarge(limit)
	} else if err != nil {
		return nil, badRequest("InvalidRequest", "the body did not arrive whole")
	}
	return body, nil
}

// forward sends c on and relays the answer. otherwise is as for failureOf.
func (g *Gateway) forward(ctx context.Context, w http.ResponseWriter, c call, body io.Reader, otherwise string) *apiError {
	resp, err := g.ask(ctx, c, body)
	if err != nil {
		return failureOf(err, otherwise)
	}
	defer resp.Body.Close()
	return relay(w, resp)
}

// ask is the gateway's one way to the PDS, and goes through the guard. It builds
// a new request, so that nothing of the agent's gets there unless it is named here.
func (g *Gateway) ask(ctx context.Context, c call, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, c.Method, g.Client.Host+"/xrpc/"+c.nsid, body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = c.URL.RawQuery
	if body != nil && req.GetBody == nil {
		req.ContentLength = c.ContentLength
	}
	for name, values := range c.Header {
		switch name {
		case "Accept", "Accept-Language", "Atproto-Accept-Labelers", "Atproto-Proxy", "Content-Encoding", "Content-Type",
			"If-Modified-Since", "If-None-Match", "Range", "User-Agent", "X-Bsky-Topics":
			req.Header[name] = values
		}
	}
	if bearer(c.Request) == "" { // Only a public query gets this far without one.
		return g.Client.Client.Do(req)
	}
	return g.Client.Auth.DoWithAuth(g.Client.Client, req, syntax.NSID(c.nsid))
}

// copyBuffers spares each answer an allocation that is larger than most answers.
var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// relay passes on an answer, less any header that could lead a client to the PDS
// or to its way of logging in.
func relay(w http.ResponseWriter, resp *http.Response) *apiError {
	if resp.StatusCode/100 == 3 && resp.StatusCode != http.StatusNotModified {
		return &apiError{status: http.StatusBadGateway, Name: upstreamFailure, Message: "the PDS answered with a redirect, which the gateway does not follow"}
	}
	for name, values := range resp.Header {
		switch name {
		case "Accept-Ranges", "Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Range",
			"Content-Security-Policy", "Content-Type", "Etag", "Last-Modified", "Retry-After", "X-Content-Type-Options":
			w.Header()[name] = values
		default:
			if strings.HasPrefix(name, "Ratelimit-") || strings.HasPrefix(name, "Atproto-") {
				w.Header()[name] = values
			}
		}
	}
	if resp.ContentLength > 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(resp.ContentLength, 10))
	}
	w.WriteHeader(resp.StatusCode)

	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	if _, err := io.CopyBuffer(flushing{w, resp.ContentLength < 0 && !resp.Uncompressed}, resp.Body, buffer[:]); err != nil {
		panic(http.ErrAbortHandler) // It drops the connection, so that half an answer cannot pass for a whole one.
	}
	return nil
}

// flushing sends each piece of an answer as it comes, if the PDS does.
type flushing struct {
	w     http.ResponseWriter
	flush bool
}

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil && f.flush {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}

// readIdentity is read for a query whose answer has a didDoc. The account's own
// loses its services, so that no client takes the real PDS from it.
func (g *Gateway) readIdentity(w http.ResponseWriter, c call) *apiError {
	ctx, cancel := context.WithTimeout(c.Context(), writeTimeout)
	defer cancel()
	resp, err := g.ask(ctx, c, nil)
	if err != nil {
		return failureOf(err, upstreamFailure)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, lookup.MaxResponse))
	if err != nil {
		return failureOf(err, upstreamFailure)
	}

	var answer, doc map[string]json.RawMessage
	var id string
	if json.Unmarshal(body, &answer) == nil && json.Unmarshal(answer["didDoc"], &doc) == nil && json.Unmarshal(doc["id"], &id) == nil && g.isAccount(id) {
		doc["service"] = json.RawMessage("[]")
		// What was just unmarshalled can be marshalled.
		answer["didDoc"], _ = json.Marshal(doc)
		body, _ = json.Marshal(answer)
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return relay(w, resp)
}
