package journal

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// The index's counts and listings must say what reading every batch says.
func TestCountsAndListingsAgreeWithTheHistory(t *testing.T) {
	ctx, random, j, now := t.Context(), rand.New(rand.NewPCG(1, 2)), New(new(Memory)), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	j.SetClock(func() time.Time { return now })
	refusal := []batchctx.Result{{Guard: "loop", Violations: []batchctx.Violation{{Guard: "loop", Message: "a"}, {Guard: "loop", Message: "b"}}}}
	var ids []string
	refusals := 0
	for range 600 {
		now = now.Add(time.Duration(random.IntN(20)) * time.Minute)
		e := Entry{Type: TypeSeal, Batch: j.NewID(), Account: "did:plc:a", TTL: (3 * time.Hour).Milliseconds(), Approval: random.IntN(2) == 0, Drafts: []Draft{{}, {Follows: new(0)}, {}}}
		if len(ids) == 0 || random.IntN(4) == 0 {
			ids = append(ids, e.Batch)
		} else {
			e = []Entry{
				{Type: TypeApprove}, {Type: TypeReject}, {Type: TypeRefusal, Checks: refusal}, {Type: TypeReopen},
				{Type: TypeOutcome, State: Failed}, {Type: TypeOutcome, State: Unknown}, {Type: TypeOutcome, State: Sent, Results: make([]operation.Result, 1)},
			}[random.IntN(7)]
			e.Batch, e.Items = ids[max(0, len(ids)-1-random.IntN(4))], []int{random.IntN(3)}
		}
		if e.Type == TypeRefusal {
			refusals++
		}
		require.NoError(t, j.Append(ctx, e))

		if random.IntN(20) > 0 {
			continue
		}
		want := map[time.Time]map[State]int{}
		require.NoError(t, j.History(ctx, func(*Entry) error { return nil }, func(b *Batch) error {
			d := b.Sealed.Truncate(day)
			if want[d] == nil {
				want[d] = map[State]int{}
			}
			for i := range b.Items {
				want[d][b.State(i, now)]++
			}
			return nil
		}))
		require.NoError(t, j.View(ctx, func(tx *Tx) error {
			got := tx.Counts()
			for _, counts := range got {
				maps.DeleteFunc(counts, func(_ State, n int) bool { return n == 0 })
			}
			require.Equal(t, want, got)
			require.Equal(t, refusals, tx.Refusals()["loop"])
			return nil
		}))
	}

	slices.Reverse(ids)
	for _, state := range []State{"", Sent, Refused, Rejected, Failed, Unknown} {
		want := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			b, err := j.Batch(ctx, id)
			require.NoError(t, err)
			return state != "" && len(b.In(b.Sealed, state)) == 0
		})
		var got []string
		for cursor, more := "", true; more; cursor = got[len(got)-1] {
			more = false
			require.NoError(t, j.Older(ctx, state, cursor, func(b *Batch, _ time.Time) bool {
				got = append(got, b.ID)
				more = len(got)%7 == 0
				return !more
			}))
		}
		require.Equal(t, want, got, state)
	}
}
