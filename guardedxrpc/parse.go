package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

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

// badInput is the fault of whoever made an item or a request, as opposed to a
// lookup that failed.
type badInput struct{ error }

func badInputf(format string, args ...any) error { return badInput{fmt.Errorf(format, args...)} }

// resolved checks that op can be read and stored, and returns it with the DID
// of each handle in its URIs: a guard is keyed by DID, and the PDS takes either.
func resolved(ctx context.Context, f *lookup.Finder, account syntax.DID, op operation.Op) (operation.Op, error) {
	if err := op.Check(account); err != nil {
		return op, badInput{err}
	}
	w := op.Read(account)
	for _, handle := range operation.Unresolved(w) {
		did, err := f.Resolve(ctx, handle)
		if err != nil {
			return op, err
		}
		if did != "" {
			if op.Handles == nil {
				op.Handles = map[syntax.Handle]syntax.DID{}
			}
			op.Handles[handle] = did
			continue
		}
		// A root is copied from the parent, and reaches nobody.
		for _, ref := range []batchctx.Ref{w.Parent, w.Quote, w.Subject} {
			if ref.URI.Authority().String() == handle.String() {
				return op, badInputf("the handle in %s does not resolve", ref.URI)
			}
		}
	}
	return op, nil
}
