package pgstore_test

import (
	"bytes"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

// A proxy stands between the store and the test's database.
type proxy struct {
	url   string
	trips atomic.Int64 // times that a client spoke after the server had
	next  atomic.Pointer[cut]
	down  atomic.Bool
}

// A cut breaks the first connection on which a client sends marker.
type cut struct {
	marker   string
	deliver  bool // the server gets the request, and only its answer is lost
	stayDown bool
}

func newProxy(t *testing.T, database string) *proxy {
	u, err := url.Parse(ledgertest.WithOption(t, database, "sslmode", "disable"))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })

	target := u.Host
	u.Host = listener.Addr().String()
	p := &proxy{url: u.String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target)
		}
	}()
	return p
}

func (p *proxy) serve(client net.Conn, target string) {
	defer client.Close()
	if p.down.Load() {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	var answered, loseAnswer atomic.Bool
	go relay(client, server, func([]byte) bool {
		answered.Store(true)
		return !loseAnswer.Load()
	})
	relay(server, client, func(request []byte) bool {
		if answered.Swap(false) {
			p.trips.Add(1)
		}
		c := p.next.Load()
		if c == nil || !bytes.Contains(request, []byte(c.marker)) {
			return true
		}
		p.next.Store(nil)
		p.down.Store(c.stayDown)
		loseAnswer.Store(true)
		return c.deliver
	})
}

// relay copies until pass says no, and then hangs up on to.
func relay(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buf := make([]byte, 1<<16)
	for {
		n, err := from.Read(buf)
		if err != nil || !pass(buf[:n]) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
