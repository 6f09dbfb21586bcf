package bench_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// BenchmarkOneByOne compares the cost of an item in a sealed batch of 200 and in
// one of 20, when indigo sends each in a request of its own. The guards see the
// whole batch before every write, so this is the worst way to send a large one.
func BenchmarkOneByOne(b *testing.B) {
	batchesOf := func(n int) side {
		return side{fmt.Sprintf("200-in-%ds", n), func() func() {
			s, a := newStage(), author{}
			client, parents := guard(s.client(), open(b, tempPath(b))), s.posts(200)
			return func() {
				for ; len(parents) > 0; parents = parents[n:] {
					again := a
					batch, err := guardedxrpc.Seal(b.Context(), client, a.replies(parents[:n])...)
					require.NoError(b, err)
					for _, parent := range parents[:n] {
						require.NoError(b, create(batchctx.NewContext(b.Context(), batch), client, again.text(), parent))
					}
				}
			}
		}}
	}
	large, small := compare(b, batchesOf(200), batchesOf(20))
	b.ReportMetric(large.Seconds()*1000/200, "ms/item-of-200")
	b.ReportMetric(small.Seconds()*1000/200, "ms/item-of-20")
}
