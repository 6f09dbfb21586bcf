package bench_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// BenchmarkHouseRules compares a post to the mock under 100 rules with 5,000 words
// in all, and one under no policy. One of the rules matches every post.
func BenchmarkHouseRules(b *testing.B) {
	var file strings.Builder
	for rule := range 100 {
		fmt.Fprintf(&file, "[[rule]]\nname = 'rule %d'\nthen = 'send'\nwords = [", rule)
		for word := range 50 {
			fmt.Fprintf(&file, "'%s%d', ", []string{"word", "the word"}[word%2], rule*50+word)
		}
		file.WriteString("]\n")
	}
	path := filepath.Join(b.TempDir(), "policy.toml")
	require.NoError(b, os.WriteFile(path, []byte(strings.Replace(file.String(), "word0", "step", 1)), 0o600))

	posting := func(name string, opts ...guardedxrpc.Option) side {
		opts = append(opts, guardedxrpc.WithLedger(open(b, tempPath(b))), guardedxrpc.AutoSeal(), guardedxrpc.WithWriteLimits(math.MaxInt, math.MaxInt))
		client, a := guardedxrpc.Wrap(newStage().client(), opts...), author{}
		return side{name, ready(func() { require.NoError(b, create(b.Context(), client, a.text(), nil)) })}
	}
	with, without := compare(b, posting("rules", guardedxrpc.WithPolicyFile(path)), posting("none"))
	b.ReportMetric((with-without).Seconds()*1000, "added-ms")
}
