package guardedxrpc

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/lookup/httplookup"
)

const (
	uploadBlob = "com.atproto.repo.uploadBlob"
	// maxKeptUpload is the size of the largest upload that is kept for approval.
	maxKeptUpload = 100 << 20
)

// pass sends on a request that is no write. If it is an upload, and a draft that
// names the blob may have to wait for the owner, it keeps a copy.
func (t *Transport) pass(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	_, nsid, _ := cutXRPC(req.URL.EscapedPath())
	keep := strings.EqualFold(strings.TrimSuffix(nsid, "/"), uploadBlob) && t.invalid == nil && t.current().Policy.MayHold() &&
		req.Body != nil && req.Body != http.NoBody && !marksOf(ctx).isKept && !passedAbove(req)
	req = markPassed(req) // It is a copy, whose body may be replaced.
	if !keep {
		return t.direct.RoundTrip(req)
	}

	copied := copyBody(req)
	resp, err := t.direct.RoundTrip(req)
	if err != nil || resp == nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	data, err := copied.blob(req.Header.Get("Content-Encoding"))
	if err != nil {
		t.settings.Log.WarnContext(ctx, "an upload is not kept, so the PDS may drop it while its draft awaits approval", "err", err)
		return resp, nil
	}
	e, err := t.engine(lookup.Platform{})
	if err == nil {
		err = e.KeepUpload(ctx, data)
	}
	if err != nil {
		_ = cmp.Or[io.ReadCloser](resp.Body, http.NoBody).Close()
		return nil, err
	}
	return resp, nil
}

// A bodyCopy is what has been read of a request's body. net/http reads that in
// another goroutine, which may outlast the response.
type bodyCopy struct {
	mu       sync.Mutex
	data     []byte
	tooLarge bool
	readings int // net/http starts over if a connection turns out to be closed
}

// copyBody replaces req's body with one that is copied as it is read.
func copyBody(req *http.Request) *bodyCopy {
	c := new(bodyCopy)
	req.Body = c.start(req.Body)
	if again := req.GetBody; again != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := again()
			if err != nil {
				return nil, err
			}
			return c.start(body), nil
		}
	}
	return c
}

func (c *bodyCopy) start(body io.ReadCloser) io.ReadCloser {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.data, c.tooLarge, c.readings = nil, false, c.readings+1
	return &copyingReader{ReadCloser: body, to: c, reading: c.readings}
}

type copyingReader struct {
	io.ReadCloser
	to      *bodyCopy
	reading int
}

func (r *copyingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	c := r.to
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case r.reading != c.readings:
	case c.tooLarge || len(c.data)+n > maxKeptUpload:
		c.data, c.tooLarge = nil, true
	default:
		c.data = append(c.data, p[:n]...)
	}
	return n, err
}

// blob returns the bytes that the PDS stored, which has undone their encoding.
func (c *bodyCopy) blob(encoding string) (data []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	errTooLarge := fmt.Errorf("it is over the limit of %d MiB", maxKeptUpload>>20)
	if c.tooLarge {
		return nil, errTooLarge
	}
	var inflated io.Reader
	switch strings.ToLower(encoding) {
	case "", "identity":
		return c.data, nil
	case "gzip":
		inflated, err = gzip.NewReader(bytes.NewReader(c.data))
	case "deflate":
		inflated, err = zlib.NewReader(bytes.NewReader(c.data))
	default:
		err = errors.New("its Content-Encoding is neither gzip nor deflate")
	}
	if err != nil {
		return nil, err
	}
	if data, err = io.ReadAll(io.LimitReader(inflated, maxKeptUpload+1)); len(data) > maxKeptUpload {
		return nil, errTooLarge
	}
	return data, err
}

// uploadFor uploads a blob where the caller's write is going, and as that caller.
// Under OAuth it has a proof of its own, which leaves the write's unused.
func (t *Transport) uploadFor(ctx context.Context, caller *http.Request, mime string, data []byte) error {
	req, err := http.NewRequestWithContext(markKept(ctx), http.MethodPost, hostOf(caller)+xrpcPath+uploadBlob, bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Host = caller.Host
	copyHeaders(req, caller)
	req.Header.Set("Content-Type", mime)
	send := t.direct.RoundTrip
	if signed(caller) {
		send = t.prove
	}
	resp, err := send(markPassed(req))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, httplookup.MaxResponse))
	if resp.StatusCode != http.StatusOK {
		return httplookup.ReadDenial(resp, body, req.Header)
	}
	return err
}
