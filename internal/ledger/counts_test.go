package ledger_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// The stored counts and listings must say what reading every batch says.
func TestCountsAndListingsAgreeWithTheHistory(t *testing.T) {
	ctx, random, s, now := t.Context(), rand.New(rand.NewPCG(1, 2)), sqlite.Memory(), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	s.SetClock(func() time.Time { return now })
	refusal := []batchctx.Result{{Guard: "loop", Violations: []batchctx.Violation{{Guard: "loop", Message: "a"}, {Guard: "loop", Message: "b"}}}}
	var ids []string
	refusals := 0
	for range 600 {
		now = now.Add(time.Duration(random.IntN(20)) * time.Minute)
		e := ledger.Entry{Type: ledger.TypeSeal, Batch: s.NewID(), Account: "did:plc:a", TTL: (3 * time.Hour).Milliseconds(), Approval: random.IntN(2) == 0, Drafts: []ledger.Draft{{}, {Follows: new(0)}, {}}}
		if len(ids) == 0 || random.IntN(4) == 0 {
			ids = append(ids, e.Batch)
		} else {
			e = []ledger.Entry{
				{Type: ledger.TypeApprove}, {Type: ledger.TypeReject}, {Type: ledger.TypeRefusal, Checks: refusal}, {Type: ledger.TypeReopen},
				{Type: ledger.TypeOutcome, State: ledger.Failed}, {Type: ledger.TypeOutcome, State: ledger.Unknown}, {Type: ledger.TypeOutcome, State: ledger.Sent, Results: make([]operation.Result, 1)},
			}[random.IntN(7)]
			e.Batch, e.Items = ids[max(0, len(ids)-1-random.IntN(4))], []int{random.IntN(3)}
		}
		if random.IntN(25) == 0 {
			require.NoError(t, s.Append(ctx, ledger.Entry{Type: []ledger.Type{ledger.TypePause, ledger.TypeUnpause}[random.IntN(2)]}))
		}
		if e.Type == ledger.TypeRefusal {
			refusals++
		}
		require.NoError(t, s.Append(ctx, e))

		if random.IntN(20) > 0 {
			continue
		}
		want := map[time.Time]map[ledger.State]int{}
		require.NoError(t, s.BatchesSince(ctx, time.Time{}, func(b *ledger.Batch) error {
			d := b.Sealed.Truncate(24 * time.Hour)
			if want[d] == nil {
				want[d] = map[ledger.State]int{}
			}
			for i := range b.Items {
				want[d][b.State(i, now)]++
			}
			return nil
		}))
		require.NoError(t, s.View(ctx, func(tx *ledger.Tx) error {
			got, err := tx.ItemCounts()
			require.NoError(t, err)
			for _, counts := range got {
				maps.DeleteFunc(counts, func(_ ledger.State, n int) bool { return n == 0 })
			}
			require.Equal(t, want, got)
			byGuard, err := tx.RefusalCounts()
			require.Equal(t, refusals, byGuard["loop"])
			return err
		}))
	}

	slices.Reverse(ids)
	for _, state := range []ledger.State{"", ledger.Sent, ledger.Refused, ledger.Rejected, ledger.Failed, ledger.Unknown} {
		want := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			b, err := s.Batch(ctx, id)
			require.NoError(t, err)
			return state != "" && len(b.In(time.Time{}, state)) == 0
		})
		var got []string
		var last *ledger.Batch
		for more := true; more; {
			more = false
			for b, err := range s.Newest(ctx, "", state, last) {
				require.NoError(t, err)
				last, got = b, append(got, b.ID)
				if more = len(got)%7 == 0; more {
					break
				}
			}
		}
		require.Equal(t, want, got, state)
	}
}
