package guardedxrpc

import (
	"context"
	"net"
	"net/http/httptrace"
	"strings"
	"sync"
)

// attemptHeader marks a write's request. A trace is not told which request it
// is reporting, and the caller's middleware may make others with the same
// context.
const attemptHeader = "Bskyguard-Write"

// An attemptTrace follows what net/http does with one attempt at a write.
type attemptTrace struct {
	mu    sync.Mutex
	asked bool     // for a connection
	conn  net.Conn // the latest that it got
	sends int      // of the write

	// Of the request whose headers are being written.
	marked, hasBody bool
}

// attach returns a context that reports to the trace. If the caller's middleware
// sends the write a second time, which withoutRetries cannot always prevent, the
// trace cancels it and closes its connection before its body is written.
func (t *attemptTrace) attach(ctx context.Context, cancel func()) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { t.update(func() { t.asked = true }) },
		GotConn: func(info httptrace.GotConnInfo) { t.update(func() { t.conn = info.Conn }) },
		WroteHeaderField: func(name string, _ []string) {
			t.update(func() {
				t.marked = t.marked || strings.EqualFold(name, attemptHeader)
				t.hasBody = t.hasBody || strings.EqualFold(name, "Content-Length") || strings.EqualFold(name, "Transfer-Encoding")
			})
		},
		WroteHeaders: func() {
			t.update(func() {
				// A read that only copied the write's headers is not the write.
				if t.marked && t.hasBody {
					if t.sends++; t.sends > 1 {
						cancel()
						_ = t.conn.Close()
					}
				}
				t.marked, t.hasBody = false, false
			})
		},
	})
}

func (t *attemptTrace) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// neverConnected reports whether the request certainly did not leave. It is false
// for a transport that does not report to a trace.
func (t *attemptTrace) neverConnected() (never bool) {
	t.update(func() { never = t.asked && t.conn == nil })
	return never
}
