package modeltest_test

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	notes        = "com.example.note" // Unlike posts, these leave one to a request.
	createPoints = 3
)

// A budget is a second account on the same ledger. Its writes meet no faults,
// so the test knows exactly what it has spent.
type budget struct {
	account  *mockpds.Account
	creates  []time.Time
	misdated int // creates made while a clock was a year ahead
}

func (b *budget) spentWithin(d time.Duration) (points int) {
	for _, at := range b.creates {
		if time.Since(at) < d {
			points += createPoints
		}
	}
	return points
}

func (m *model) sendNotes(client, n, hourly int) error {
	items := make([]batchctx.Item, n)
	for i := range items {
		items[i] = batchctx.Record(notes, map[string]int64{"at": time.Now().UnixMicro(), "n": int64(i)})
	}
	c := guardedxrpc.New(m.budget.account.Client(), guardedxrpc.WithLedger(m.clients[client].ledger), guardedxrpc.WithWriteLimits(hourly, math.MaxInt32))
	_, err := c.Send(context.Background(), items...)
	return err
}

// race starts batches together when the hour's budget has room for one of
// them, and perhaps for most of a second.
func (m *model) race(first int) {
	b := &m.budget
	size := rapid.IntRange(2, 3).Draw(m.t, "writes in a batch")
	spare := rapid.SampledFrom([]int{size - 1, 0}).Draw(m.t, "room for further writes")
	// The margins allow for clocks that differ, and the library may go on
	// counting a write that it dated in the future.
	limit := b.spentWithin(65*time.Minute) + createPoints*(b.misdated+size+spare)
	before := len(b.account.Records(notes))
	errs := make([]error, rapid.IntRange(2, 3).Draw(m.t, "batches"))
	m.together(len(errs), func(i int) { errs[i] = m.sendNotes((first+i)%2, size, limit) })
	m.t.Logf("batches of %d race under a limit of %d: %v", size, limit, errs)

	for _, err := range errs {
		require.True(m.t, err == nil || errors.As(err, new(*guardedxrpc.HeldError)), "a batch is either sent or held: %v", err)
	}
	stored := len(b.account.Records(notes)) - before
	for range stored {
		b.creates = append(b.creates, time.Now())
	}
	switch spent := b.spentWithin(55 * time.Minute); {
	case spent > limit:
		m.broken(withinBudget, "%d points were spent in an hour, and the limit is %d", spent, limit)
	case stored == 0:
		m.broken(withinBudget, "every batch was held, though one fits: %v", errs[0])
	case stored%size != 0:
		m.broken(withinBudget, "a batch was held after it had begun")
	}
}

// leap makes one write while a client's clock is a year ahead.
func (m *model) leap(client int) {
	skew := m.skew[client]
	m.skew[client] = 365 * 24 * time.Hour
	var err error
	m.together(1, func(int) { err = m.sendNotes(client, 1, math.MaxInt32) })
	require.NoError(m.t, err)
	m.skew[client], m.lastLeap = skew, time.Now()
	m.budget.misdated++
}
