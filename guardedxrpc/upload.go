package guardedxrpc

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/picture"
)

const (
	uploadBlob = "com.atproto.repo.uploadBlob"
	// maxReplaced is how many uploads a transport remembers having cleaned.
	maxReplaced = 256
)

// pass sends on a request that is no write.
func (t *Transport) pass(req *http.Request) (*http.Response, error) {
	_, nsid, _ := cutXRPC(req.URL.EscapedPath())
	isUpload := strings.EqualFold(strings.TrimSuffix(nsid, "/"), uploadBlob) && req.Body != nil && req.Body != http.NoBody
	if !isUpload || marksOf(req.Context()).isKept || passedAbove(req) {
		return t.direct.RoundTrip(markPassed(req))
	}

	req = markPassed(req) // It is a copy, whose body may be replaced.
	req.Header = req.Header.Clone()
	resp, err := t.upload(req)
	if errors.Is(err, picture.ErrPosition) {
		err = badRequest("the upload was not sent: %v", picture.ErrPosition)
	}
	return resp, err
}

// upload sends a file of the agent's, without what it says of its author. If a
// draft that names it may have to wait, it is kept in the ledger first, and sent
// from there.
func (t *Transport) upload(req *http.Request) (*http.Response, error) {
	if err := t.cleanUpload(req); err != nil {
		closeBody(req)
		return nil, err
	}
	// A plain request cannot ask to wait, but an item that is sealed by hand can.
	if t.invalid != nil || t.autoSeal && !t.current().Policy.MayHold() {
		return t.direct.RoundTrip(req)
	}

	e, err := t.engine(t.platformOf(req, ""))
	if err != nil {
		closeBody(req)
		return nil, err
	}
	blob, err := e.KeepUpload(req.Context(), req.Body, req.ContentLength)
	closeBody(req)
	if err != nil {
		return nil, err
	}
	setBody(req, blob)
	resp, err := t.direct.RoundTrip(req)
	if err != nil || resp == nil || resp.StatusCode != http.StatusOK {
		e.DropUpload(req.Context(), blob)
	}
	return resp, err
}

// cleanUpload replaces req's body with the file as it may be published. It goes by
// the bytes, whatever type the request declares, as a PDS does.
func (t *Transport) cleanUpload(req *http.Request) error {
	encoding, size := req.Header.Get("Content-Encoding"), req.ContentLength
	if size == 0 || encoding != "" {
		size = -1
	}
	open := func(body io.ReadCloser) (io.ReadCloser, int64, error) {
		file, err := t.cleanFile(body, encoding, size)
		return readCloser{file, body}, file.Size, err
	}

	var err error
	if req.Body, req.ContentLength, err = open(req.Body); err != nil {
		return err
	}
	req.Header.Del("Content-Encoding")
	// net/http starts over if a connection turns out to be closed.
	if again := req.GetBody; again != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := again()
			if err == nil {
				body, _, err = open(body)
			}
			return body, err
		}
	}
	return nil
}

func (t *Transport) cleanFile(body io.Reader, encoding string, size int64) (picture.Upload, error) {
	var err error
	switch strings.ToLower(encoding) {
	case "", "identity":
	case "gzip":
		body, err = gzip.NewReader(body)
	case "deflate":
		body, err = zlib.NewReader(body)
	default:
		err = errors.New("it is neither gzip nor deflate")
	}
	if err != nil {
		return picture.Upload{}, badRequest("the upload's Content-Encoding %.40q cannot be undone (%v); send it uncompressed", encoding, err)
	}
	if t.allowed[strings.ToLower(uploadBlob)] {
		return picture.Upload{Reader: body, Size: size}, nil
	}

	file, err := picture.Clean(body, size)
	if err != nil {
		return file, fmt.Errorf("reading the upload: %w", err)
	}
	if file.Replaces != "" {
		t.replaced.Add(file.Replaces, struct{}{})
	}
	return file, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

var blobLink = regexp.MustCompile(`"\$link"\s*:\s*"(bafkrei[a-z2-7]+)"`)

// checkBlobLinks refuses a write whose caller worked out a blob's CID from a file
// that was then cleaned. The PDS would not find that blob, and under approval it
// would say so only after the owner had been asked.
func (t *Transport) checkBlobLinks(body []byte) error {
	if t.replaced.Len() == 0 {
		return nil
	}
	for _, link := range blobLink.FindAllSubmatch(body, -1) {
		if id := string(link[1]); t.replaced.Contains(id) {
			return badRequest("blob %s was uploaded without its metadata, and so has another CID and size; use the blob that uploadBlob returned", id)
		}
	}
	return nil
}

func setBody(req *http.Request, blob engine.Blob) {
	req.ContentLength = blob.Size
	req.Body = io.NopCloser(blob.NewReader())
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(blob.NewReader()), nil }
}

// uploadFor uploads a blob where the caller's write is going, and as that caller.
// Under OAuth it has a proof of its own, which leaves the write's unused.
func (t *Transport) uploadFor(ctx context.Context, caller *http.Request, mime string, blob engine.Blob) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hostOf(caller)+xrpcPath+uploadBlob, nil)
	if err != nil {
		return err
	}
	setBody(req, blob)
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
	body, err := io.ReadAll(io.LimitReader(resp.Body, lookup.MaxResponse))
	if resp.StatusCode != http.StatusOK {
		return lookup.ReadDenial(resp, body, req.Header)
	}
	return err
}
