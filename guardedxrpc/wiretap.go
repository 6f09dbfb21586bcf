package guardedxrpc

import (
	"context"
	"net/http/httptrace"
	"sync/atomic"
)

// A wiretap watches the connections of one attempt.
type wiretap struct{ asked, connected, wrote atomic.Bool }

// tap cuts off a second send of the request, by a retrying layer that
// withoutRetries could not see.
func (w *wiretap) tap(ctx context.Context, cancel func()) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:      func(string) { w.asked.Store(true) },
		WroteHeaders: func() { w.wrote.Store(true) },
		GotConn: func(info httptrace.GotConnInfo) {
			if w.connected.Store(true); w.wrote.Load() {
				cancel()
				_ = info.Conn.Close()
			}
		},
	})
}

// neverConnected is false for a transport that does not report to a trace.
func (w *wiretap) neverConnected() bool { return w.asked.Load() && !w.connected.Load() }
