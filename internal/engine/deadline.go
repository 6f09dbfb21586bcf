package engine

import (
	"context"
	"math"
	"time"
)

const (
	// attemptTimeout is how long an attempt waits for its answer if the caller
	// set no deadline.
	attemptTimeout = 30 * time.Second
	// ledgerTimeout is how long the recording of an outcome waits for the
	// ledger, whether or not the caller's context has ended.
	ledgerTimeout = 30 * time.Second
)

// attemptContext returns the context of one request. What is left of ctx's time
// when that ends is for the search.
func attemptContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); !ok {
		return context.WithTimeout(ctx, attemptTimeout)
	}
	return endEarly(ctx)
}

// endEarly returns a context that ends a little before ctx does, which leaves
// time to find out and say what happened.
func endEarly(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/10, time.Second)))
}

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return math.MaxInt64
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
