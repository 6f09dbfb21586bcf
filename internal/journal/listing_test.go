package journal_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestLatestAgreesWithTheHistory(t *testing.T) {
	j := open(t, ledgertest.File(t))
	for n := range 150 {
		j.SetClock(func() time.Time { return epoch.Add(time.Duration(n) * time.Second) })
		work(t, j, n, n+1)
	}
	for _, state := range []journal.State{"", journal.Unknown, journal.Sent} {
		for _, since := range []time.Time{{}, epoch.Add(30 * time.Second)} {
			var want []string
			require.NoError(t, j.History(t.Context(), func(*journal.Entry) error { return nil }, func(b *journal.Batch) error {
				if !b.Sealed.Before(since) && (state == "" || len(b.In(j.Now(), state)) > 0) {
					want = append(want, b.ID)
				}
				return nil
			}))
			for _, limit := range []int{1, 100, 1000} {
				batches, total, err := j.Latest(t.Context(), since, state, limit)
				require.NoError(t, err)
				var got []string
				for _, b := range batches {
					got = append(got, b.ID)
				}
				assert.Equal(t, want[max(0, len(want)-limit):], got)
				if state == journal.Sent && len(want) > limit {
					assert.Equal(t, -1, total)
				} else {
					assert.Equal(t, len(want), total)
				}
			}
		}
	}
}
