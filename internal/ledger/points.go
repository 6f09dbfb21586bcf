package ledger

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// spending is some write points, which all count as spent at the latest of their times.
type spending struct {
	points int
	latest time.Time
}

// PointsSpent returns the write points that the account used in the last window.
// A writer's clock may be ahead of this one, so the next window counts too.
func (tx *Tx) PointsSpent(account syntax.DID, window time.Duration) (points int, _ error) {
	start := tx.Now.Add(-window)
	// Only the window's first minute can lie partly outside it.
	rows, err := tx.query(`SELECT points, latest FROM guard_points WHERE account = $1 AND minute = $2
		UNION ALL SELECT CAST(COALESCE(SUM(points), 0) AS BIGINT), 0 FROM guard_points WHERE account = $1 AND minute > $2 AND minute <= $3`,
		account, minuteOf(start), minuteOf(tx.Now.Add(window)))
	for _, r := range rows {
		if latest := r.Int(1); latest == 0 || latest > start.UnixNano() {
			points += int(r.Int(0))
		}
	}
	return max(0, points), err
}

// pointsReserved returns the write points that the account's batches still need,
// of those that began in the last window.
func (tx *Tx) pointsReserved(account syntax.DID, window time.Duration) (points int, _ error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE account = $1 AND began <> 0 AND began >= $2`, account, minuteOf(tx.Now.Add(-window)))
	for _, b := range batches {
		if tx.Now.Sub(b.began).Abs() >= window {
			continue
		}
		for _, i := range b.In(tx.Now, Ready) {
			points += b.Items[i].Points()
		}
	}
	return points, err
}

// FitsAt returns when the account's spending over window will be down to room
// points, or the zero time if it is. What is reserved counts as spent now. The
// window slides, where the server's is fixed, so the answer can be late but is
// never early.
func (tx *Tx) FitsAt(account syntax.DID, window time.Duration, room int) (time.Time, error) {
	spent, err := tx.PointsSpent(account, window)
	if err != nil {
		return time.Time{}, err
	}
	reserved, err := tx.pointsReserved(account, window)
	excess := spent + reserved - room
	if err != nil || excess <= 0 {
		return time.Time{}, err
	}
	start := tx.Now.Add(-window)
	rows, err := tx.query(`SELECT points, latest FROM guard_points WHERE account = $1 AND minute >= $2 AND minute <= $3 AND latest > $4 ORDER BY minute`,
		account, minuteOf(start), tx.Now.Add(window), start.UnixNano())
	for _, r := range rows {
		if excess -= int(r.Int(0)); excess <= 0 {
			return time.Unix(0, r.Int(1)).Add(window).UTC(), nil
		}
	}
	// A whole minute keeps the answer the same for a caller who asks in a loop.
	return minuteOf(tx.Now).Add(window + time.Minute), err
}
