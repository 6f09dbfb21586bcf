package guardedxrpc

import (
	"bytes"
	"context"
	"net/http"
)

// Wrapping again replaces a guard, but cannot reach one that is buried under the
// caller's own middleware. So a guard marks what it lets out, and a buried one
// lets by that very request and no other.
type (
	checkedKey struct{} // the body of a write
	passedKey  struct{} // the path of any other procedure
)

func markChecked(ctx context.Context, body []byte) context.Context {
	return context.WithValue(ctx, checkedKey{}, body)
}

func checkedAbove(ctx context.Context, body []byte) bool {
	checked, ok := ctx.Value(checkedKey{}).([]byte)
	return ok && bytes.Equal(checked, body)
}

func markPassed(req *http.Request) *http.Request {
	return req.WithContext(context.WithValue(req.Context(), passedKey{}, req.URL.EscapedPath()))
}

func passedAbove(req *http.Request) bool {
	return req.Context().Value(passedKey{}) == req.URL.EscapedPath()
}
