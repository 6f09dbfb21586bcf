package bench_test

import (
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

// BenchmarkPostgres counts the round trips to the database that one post takes.
func BenchmarkPostgres(b *testing.B) {
	database, trips := countTrips(b, ledgertest.Postgres(b))
	s, a := newStage(), author{}
	client := guard(s.client(), ledgertest.Open(b, database))
	run := func(name string, post func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			for range 5 { // A connection asks once for the types in each statement.
				post(b)
			}
			before := trips.Load()
			for b.Loop() {
				post(b)
			}
			b.ReportMetric(float64(trips.Load()-before)/float64(b.N), "trips/op")
		})
	}
	run("AutoSeal", func(b *testing.B) { require.NoError(b, create(b.Context(), client, a.text(), nil)) })
	run("Send", func(b *testing.B) { send(b, client, batchctx.Post(a.text())) })
	run("reply", func(b *testing.B) { require.NoError(b, create(b.Context(), client, a.text(), s.posts(1)[0])) })
}

// countTrips returns a URL that leads to database through a proxy, and how often a
// client has written there after an answer.
func countTrips(b *testing.B, database string) (string, *atomic.Int64) {
	u, err := url.Parse(database)
	require.NoError(b, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	server, trips := u.Host, new(atomic.Int64)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, server, trips)
		}
	}()
	u.Host = listener.Addr().String()
	return u.String(), trips
}

// relay leaves any failure for the client to report.
func relay(client net.Conn, address string, trips *atomic.Int64) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	var answered atomic.Bool
	go func() { _, _ = io.Copy(client, io.TeeReader(server, onWrite(func() { answered.Store(true) }))) }()
	_, _ = io.Copy(server, io.TeeReader(client, onWrite(func() {
		if answered.Swap(false) {
			trips.Add(1)
		}
	})))
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
