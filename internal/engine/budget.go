package engine

import (
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// fitBudget holds a batch before its first write if the account cannot pay for
// all of it, so that it does not die half-way.
func (s *Settings) fitBudget(b *lockedBatch, due []int) error {
	if b.Started {
		return nil
	}
	points := 0
	for _, i := range due {
		points += b.Items[i].Points()
	}
	if limit := min(s.Hourly, s.Daily); points > limit {
		return Refuse(b.ID, ruleLimits, fmt.Sprintf("the batch needs %d write points and can never fit the limit of %d; split it", points, limit))
	}
	until := s.fitsAt(b.tx, b.Account, points)
	if points == 0 || !until.After(b.tx.Now) {
		return nil
	}
	if !until.Equal(b.Held) {
		b.record(journal.Entry{Type: journal.TypeHold, Until: until})
	}
	return &HeldError{Batch: b.ID, Points: points, Until: until}
}

// fitsAt returns when the account can pay points, or the zero time if it can now.
func (s *Settings) fitsAt(tx *journal.Tx, account syntax.DID, points int) time.Time {
	until := tx.Fits(account, time.Hour, s.Hourly-points)
	if daily := tx.Fits(account, 24*time.Hour, s.Daily-points); daily.After(until) {
		return daily
	}
	return until
}
