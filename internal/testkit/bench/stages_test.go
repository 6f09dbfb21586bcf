package bench_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A stopwatch is a transport that notes when its latest request left, and when
// the answer came.
type stopwatch struct{ left, answered time.Time }

func (s *stopwatch) RoundTrip(r *http.Request) (*http.Response, error) {
	s.left = time.Now()
	defer func() { s.answered = time.Now() }()
	return http.DefaultTransport.RoundTrip(r)
}

// BenchmarkStages says where the time of one post under AutoSeal goes: before its
// request leaves, at the server, and after the answer. The difference between the
// ledger in a file and the one in memory is what the disk costs.
func BenchmarkStages(b *testing.B) {
	agent, watch := signUp(b, reference(b).Home, "agent"), new(stopwatch)
	client := func() *xrpc.Client {
		c := agent.Client()
		c.Client = &http.Client{Transport: watch}
		return c
	}
	sides := []struct {
		name                  string
		client                *xrpc.Client
		before, server, after []time.Duration
	}{
		{name: "bare", client: client()},
		{name: "memory", client: guard(client(), ledgerfile.Memory())},
		{name: "file", client: guard(client(), open(b, tempPath(b)))},
	}
	var a author
	warm(200, side{"bare", ready(func() { require.NoError(b, create(b.Context(), sides[0].client, a.text(), nil)) })})
	for round := 0; b.Loop(); round++ {
		for turn := range sides {
			s, text := &sides[(round+turn)%len(sides)], a.text()
			start := time.Now()
			require.NoError(b, create(b.Context(), s.client, text, nil))
			s.after = append(s.after, time.Since(watch.answered))
			s.before, s.server = append(s.before, watch.left.Sub(start)), append(s.server, watch.answered.Sub(watch.left))
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, s := range sides {
		for stage, times := range map[string][]time.Duration{"before": s.before, "server": s.server, "after": s.after} {
			b.ReportMetric(median(times).Seconds()*1000, s.name+"-"+stage+"-ms")
		}
	}
}
