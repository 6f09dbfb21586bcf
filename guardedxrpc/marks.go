package guardedxrpc

import (
	"bytes"
	"context"
	"net/http"

	"github.com/bskyguard/bskyguard/internal/engine"
)

// marks are what this package says about a request to a guard that will meet it
// further down. They travel in the context because indigo, or the caller's own
// middleware, lies in between. None of them lets anything out unchecked.
type marks struct {
	// part says which items a request of Resume is for.
	part engine.Part
	// isKept is set on an upload that comes from the ledger, and need not be kept again.
	isKept bool

	// A client can end up with two guards: wrapping again replaces the outermost one,
	// but cannot reach one beneath middleware. The inner guard would refuse what the
	// outer one has already claimed, so it lets by that very request and no other.
	checkedBody []byte // of a write
	passedPath  string // of any other procedure
}

type marksKey struct{}

func marksOf(ctx context.Context) marks {
	m, _ := ctx.Value(marksKey{}).(marks)
	return m
}

func mark(ctx context.Context, change func(*marks)) context.Context {
	m := marksOf(ctx)
	change(&m)
	return context.WithValue(ctx, marksKey{}, m)
}

func markKept(ctx context.Context) context.Context {
	return mark(ctx, func(m *marks) { m.isKept = true })
}

func markChecked(ctx context.Context, body []byte) context.Context {
	return mark(ctx, func(m *marks) { m.checkedBody = body })
}

func checkedAbove(ctx context.Context, body []byte) bool {
	checked := marksOf(ctx).checkedBody
	return checked != nil && bytes.Equal(checked, body)
}

func markPassed(req *http.Request) *http.Request {
	return req.WithContext(mark(req.Context(), func(m *marks) { m.passedPath = req.URL.EscapedPath() }))
}

func passedAbove(req *http.Request) bool {
	path := marksOf(req.Context()).passedPath
	return path != "" && path == req.URL.EscapedPath()
}
