package bench_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// reads returns a read through a transport that answers at once, with the guard
// over it and without.
func reads(tb testing.TB) (guarded, bare func()) {
	req, answer := httptest.NewRequest(http.MethodGet, "https://pds.test/xrpc/app.bsky.feed.getTimeline", nil), &http.Response{Body: http.NoBody}
	base := &http.Client{Transport: roundTripFunc(func(*http.Request) (*http.Response, error) { return answer, nil })}
	through := func(t http.RoundTripper) func() {
		return func() {
			if resp, err := t.RoundTrip(req); resp != answer || err != nil { //nolint:bodyclose // It has none.
				tb.Fatalf("the read got %v, %v", resp, err)
			}
		}
	}
	return through(guard(&xrpc.Client{Client: base}, ledgerfile.Memory()).Client.Transport), through(base.Transport)
}

func TestReadAllocatesNothing(t *testing.T) {
	guarded, bare := reads(t)
	require.Equal(t, testing.AllocsPerRun(100, bare), testing.AllocsPerRun(100, guarded))
}

// BenchmarkRead times reads 100,000 at a time, since one is quicker than the clock.
func BenchmarkRead(b *testing.B) {
	const n = 100_000
	many := func(read func()) func() func() {
		return ready(func() {
			for range n {
				read()
			}
		})
	}
	guarded, bare := reads(b)
	with, without := compare(b, side{"guarded", many(guarded)}, side{"bare", many(bare)})
	b.ReportMetric(float64(with-without)/n, "added-ns/read")
	b.ReportMetric(testing.AllocsPerRun(n, guarded)-testing.AllocsPerRun(n, bare), "added-allocs/read")
}
