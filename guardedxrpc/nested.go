package guardedxrpc

import (
	"bytes"
	"context"
	"net/http"
)

// A client can end up with two guards: wrapping again replaces the outermost one,
// but cannot reach one beneath the caller's own middleware. The inner guard would
// refuse what the outer one has already claimed. So a guard marks in the context
// what it lets out, and an inner guard lets by that very request and no other.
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
