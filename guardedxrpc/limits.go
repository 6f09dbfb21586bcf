package guardedxrpc

import (
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// fitLimits holds a batch before its first write if the account cannot pay for
// all of it, so that it does not die half-way.
func (w *write) fitLimits(tx *journal.Tx, due []int) error {
	if w.batch.Started {
		return nil
	}
	points := 0
	for _, i := range due {
		points += w.batch.Items[i].Points()
	}
	if limit := min(w.guard.hourly, w.guard.daily); points > limit {
		return refuse(w.batchID, ruleLimits, fmt.Sprintf("the batch needs %d write points and can never fit the limit of %d; split it", points, limit))
	}
	until := tx.Fits(w.account, time.Hour, w.guard.hourly-points)
	if daily := tx.Fits(w.account, 24*time.Hour, w.guard.daily-points); daily.After(until) {
		until = daily
	}
	if points == 0 || !until.After(tx.Now) {
		return nil
	}
	if !until.Equal(w.batch.Held) {
		w.record(tx, journal.Entry{Type: journal.TypeHold, Until: until})
	}
	return &HeldError{Batch: w.batchID, Points: points, Until: until}
}
