package bench_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An aged ledger has one draft that awaits approval.
type aged struct {
	path   string
	oldest string // the ID of its first batch
}

func age(b *testing.B, s *stage, rows int) aged {
	l := aged{path: history(b, rows)}
	old, found := open(b, l.path), errors.New("found")
	require.ErrorIs(b, (*ledger.Store)(old).Entries(b.Context(), func(e *ledger.Entry) error {
		if l.oldest = e.Batch; e.Type == ledger.TypeSeal {
			return found
		}
		return nil
	}), found)
	_, err := guardedxrpc.Seal(b.Context(), guardedxrpc.Wrap(s.client(), guardedxrpc.WithLedger(old), guardedxrpc.RequireApproval()), batchctx.Post("May I?"))
	require.NoError(b, err)
	require.NoError(b, old.Close())
	return l
}

// BenchmarkRun compares what a cron job or a command does, from opening the
// ledger to closing it, with a large ledger and a small one. It leaves out the
// start of the process, which would flatter the ratio.
func BenchmarkRun(b *testing.B) {
	s, a := newStage(), author{written: 1000}
	long, short := age(b, s, *large), age(b, s, small)
	run := func(name string, work func(*testing.B, *ledgerfile.Ledger, aged)) {
		b.Run(name, func(b *testing.B) {
			with := func(name string, l aged) side {
				return side{name, ready(func() {
					ledger := open(b, l.path)
					work(b, ledger, l)
					require.NoError(b, ledger.Close())
				})}
			}
			compare(b, with("large", long), with("small", short))
		})
	}
	run("status", func(b *testing.B, ledger *ledgerfile.Ledger, l aged) {
		_, err := ledger.Receipt(b.Context(), l.oldest)
		require.NoError(b, err)
	})
	run("pending", func(b *testing.B, ledger *ledgerfile.Ledger, _ aged) {
		waiting, err := ledger.Pending(b.Context())
		require.NoError(b, err)
		require.Len(b, waiting, 1)
	})
	run("log", func(b *testing.B, ledger *ledgerfile.Ledger, _ aged) {
		for _, err := range ledger.Newest(b.Context(), ledgerfile.Filter{}) {
			require.NoError(b, err)
			return
		}
		require.Fail(b, "no batch")
	})
	run("once-per-parent", func(b *testing.B, ledger *ledgerfile.Ledger, _ aged) {
		client := guardedxrpc.Wrap(s.client(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithGuard(guards.OncePerParent{}))
		_, err := guardedxrpc.Check(b.Context(), client, a.replies(s.posts(1))...)
		require.NoError(b, err)
	})
	run("post", func(b *testing.B, ledger *ledgerfile.Ledger, _ aged) {
		require.NoError(b, create(b.Context(), guard(s.client(), ledger), a.text(), nil))
	})
}
