package secret

import (
	"context"
	"slices"
)

type contextKey struct{}

// NewContext returns a context under which credentials count as the client's
// own. It is for a program that logs in where the guard cannot see it. It can
// only add to what is found.
func NewContext(ctx context.Context, credentials ...string) context.Context {
	return context.WithValue(ctx, contextKey{}, slices.Concat(FromContext(ctx), credentials))
}

// FromContext returns the credentials that [NewContext] put in ctx.
func FromContext(ctx context.Context) []string {
	credentials, _ := ctx.Value(contextKey{}).([]string)
	return credentials
}
