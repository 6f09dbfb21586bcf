package bench_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
)

// BenchmarkConcurrent compares 64 goroutines that share one file ledger with 64
// that use bare indigo. Each makes five posts to a server that takes 100 ms.
func BenchmarkConcurrent(b *testing.B) {
	s, a := newStage(), author{}
	slow := func() *xrpc.Client {
		c := s.client()
		c.Client.Transport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
			time.Sleep(100 * time.Millisecond)
			return s.pds.RoundTrip(r)
		})
		return c
	}
	posting := func(name string, c *xrpc.Client) side {
		return side{name, func() func() {
			var texts [64][5]string
			for g := range texts {
				for n := range texts[g] {
					texts[g][n] = a.text()
				}
			}
			return func() {
				var wg sync.WaitGroup
				for _, own := range texts {
					wg.Go(func() {
						for _, text := range own {
							assert.NoError(b, create(b.Context(), c, text, nil))
						}
					})
				}
				wg.Wait()
			}
		}}
	}
	compare(b, posting("guarded", guard(slow(), open(b, tempPath(b)))), posting("bare", slow()))
}
