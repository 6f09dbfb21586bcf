package gateway_test

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
)

// pipes is a listener with no sockets, so that a test can control the clock.
type pipes struct {
	conns chan net.Conn
	close func()
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { p.close(); return nil }
func (pipes) Addr() net.Addr { return new(net.TCPAddr) }

func TestSilentConnectionsAreLimitedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conns := make(chan net.Conn, 1000)
		dial := func() net.Conn { client, server := net.Pipe(); conns <- server; return client }
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() {
			stopped <- gateway.Serve(ctx, pipes{conns, sync.OnceFunc(func() { close(conns) })}, http.NotFoundHandler(), slog.New(slog.DiscardHandler))
		}()
		wait := func() time.Duration {
			start, conn := time.Now(), dial()
			defer conn.Close()
			_, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: gateway\r\n\r\n")
			require.NoError(t, err)
			_, err = bufio.NewReader(conn).ReadString('\n')
			require.NoError(t, err)
			return time.Since(start)
		}

		for range 511 {
			dial()
		}
		assert.Zero(t, wait())
		dial()
		assert.Equal(t, 10*time.Second, wait())
		stop()
		require.NoError(t, <-stopped)
	})
}
