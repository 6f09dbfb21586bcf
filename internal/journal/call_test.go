package journal_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestWaitingCallsShareACommitAndNoneReturnsBeforeIt(t *testing.T) {
	path := ledgertest.File(t)
	synctest.Test(t, func(t *testing.T) {
		j, w := watch(t, path)
		start, disk := make(chan struct{}), make(chan struct{})
		var commits, returned, seen atomic.Int32
		w.commit = func() { commits.Add(1); <-disk }

		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				assert.NoError(t, j.Update(t.Context(), func(tx *journal.Tx) error {
					<-start
					tx.Append(journal.Entry{Type: journal.TypeBot, DID: agent})
					return nil
				}))
				returned.Add(1)
			})
		}
		synctest.Wait()
		wg.Go(func() {
			assert.NoError(t, j.View(t.Context(), func(tx *journal.Tx) error {
				v, _ := tx.Verdict(agent)
				seen.Store(int32(v.Count))
				return nil
			}))
			returned.Add(1)
		})
		synctest.Wait()
		close(start)
		synctest.Wait()
		assert.EqualValues(t, 10, seen.Load())
		assert.Zero(t, returned.Load(), "not even the reader")

		close(disk)
		wg.Wait()
		assert.EqualValues(t, 1, commits.Load())
	})
	assert.Equal(t, 10, strings.Count(string(read(t, path)), "\n"))
}

func TestAPanicFreesTheLock(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		j := open(t, location)
		require.Panics(t, func() { _ = j.Update(t.Context(), func(*journal.Tx) error { panic("in a guard") }) })
		work(t, open(t, location), 0, 1)
		work(t, j, 1, 2)
	})
}

func TestAViewSeesOthersAndCannotAppend(t *testing.T) {
	path := ledgertest.File(t)
	j := open(t, path)
	work(t, open(t, path), 0, 1)
	assert.ErrorContains(t, j.View(t.Context(), func(tx *journal.Tx) error {
		_, err := tx.Batch(batchID(0))
		tx.Append(journal.Entry{Type: journal.TypeSkip})
		return err
	}), "cannot append")
}
