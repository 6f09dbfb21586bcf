package guardedxrpc

import (
	"cmp"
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
	isUpload := calls(req, uploadBlob) && req.Body != nil && req.Body != http.NoBody
	if !isUpload || marksOf(req.Context()).isKept || passedAbove(req) {
		return t.direct.RoundTrip(markPassed(req))
	}

	resp, err := t.upload(req)
	if errors.Is(err, picture.ErrPosition) {
		err = badRequest("the upload was not sent: %v", picture.ErrPosition)
	}
	return resp, err
}

// upload sends a file of the agent's, without what it says of its author. Under any
// policy an item that names it may ask to wait, so it is kept in the ledger and sent from there.
func (t *Transport) upload(caller *http.Request) (*http.Response, error) {
	file, err := t.cleanFile(caller)
	if err != nil {
		closeBody(caller)
		return nil, err
	}
	ctx := caller.Context()
	req := caller.Clone(ctx)
	req.Header.Del("Content-Encoding")
	// A gateway that holds nothing back streams it, and refuses an item that asks to wait with it.
	if t.invalid == nil && t.settings.Remote && !t.current().Policy.MayHold() {
		req.Body, req.ContentLength, req.GetBody = readCloser{file, caller.Body}, file.Size, nil
		return t.direct.RoundTrip(markPassed(req))
	}

	defer closeBody(caller)
	e, err := t.engine(t.platformOf(caller, ""))
	if err != nil {
		return nil, err
	}
	blob, err := e.KeepUpload(ctx, file, file.Size)
	if err != nil {
		return nil, err
	}
	setBody(req, blob)
	resp, err := t.direct.RoundTrip(markPassed(req))
	if err != nil || resp == nil || resp.StatusCode != http.StatusOK {
		e.DropUpload(ctx, blob)
	}
	return resp, err
}

// cleanFile returns req's file as it may be published. It goes by the bytes, whatever
// type the request declares, as a PDS does.
func (t *Transport) cleanFile(req *http.Request) (_ picture.Upload, err error) {
	body, size, encoding := io.Reader(req.Body), int64(-1), req.Header.Get("Content-Encoding")
	switch strings.ToLower(encoding) {
	case "", "identity":
		size = cmp.Or(req.ContentLength, size)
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
	_, err = lookup.Do(send, markPassed(req))
	return err
}
