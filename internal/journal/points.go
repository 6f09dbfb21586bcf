package journal

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Spending is summed by the minute and by the hour in which it is dated. So a
// window of a day takes few reads, and a wrong date affects no other spending.

// spent is the spending of one minute.
type spent struct {
	Points int
	Latest int64 // in Unix nanoseconds; all of the minute counts as spent then
}

func (c *Claim) points() (points int) {
	for _, w := range c.Writes {
		points += w.Points()
	}
	return points
}

func (x *index) spend(account syntax.DID, at time.Time, points int) {
	if points == 0 {
		return
	}
	k := hashed(account.String())
	minute, hour := k+moment(at.Truncate(time.Minute)), k+moment(at.Truncate(time.Hour))
	s, _ := spentByMinute.get(x, minute)
	spentByMinute.put(x, minute, spent{max(0, s.Points+points), max(s.Latest, at.UnixNano())})
	total, _ := spentByHour.get(x, hour)
	spentByHour.put(x, hour, max(0, total+points))
}

// Spent returns the write points that the account used in the last window, which
// is a whole number of hours.
func (tx *Tx) Spent(account syntax.DID, window time.Duration) (points int) {
	k, start := hashed(account.String()), tx.Now.Add(-window)
	wholeHours := start.Truncate(time.Hour).Add(time.Hour)
	for _, s := range spentByMinute.ascend(tx.index, under(k).from(moment(start.Truncate(time.Minute))).before(moment(wholeHours))) {
		if s.Latest > start.UnixNano() {
			points += s.Points
		}
	}
	for _, total := range spentByHour.ascend(tx.index, tx.around(k, window).from(moment(wholeHours))) {
		points += total
	}
	return points
}

// Reserved returns the write points that the account's batches still need, of
// those that began in the last window.
func (tx *Tx) Reserved(account syntax.DID, window time.Duration) (points int) {
	for _, b := range tx.unexpired(begunBatches, account) {
		if tx.Now.Sub(b.began).Abs() < window {
			for _, i := range b.In(tx.Now, Ready) {
				points += b.Items[i].Points()
			}
		}
	}
	return points
}

// Fits returns when the account's spending over window will be down to room
// points, or the zero time if it is. What is reserved counts as spent now. The
// window slides, where the server's is fixed, so the answer can be late but is
// never early.
func (tx *Tx) Fits(account syntax.DID, window time.Duration, room int) time.Time {
	excess := tx.Spent(account, window) + tx.Reserved(account, window) - room
	if excess <= 0 {
		return time.Time{}
	}
	start := tx.Now.Add(-window)
	for _, s := range spentByMinute.ascend(tx.index, tx.around(hashed(account.String()), window).from(moment(start.Truncate(time.Minute)))) {
		if s.Latest <= start.UnixNano() {
			continue
		}
		if excess -= s.Points; excess <= 0 {
			return time.Unix(0, s.Latest).Add(window).UTC()
		}
	}
	// A whole minute keeps the answer the same for a caller who asks in a loop.
	return tx.Now.Truncate(time.Minute).Add(window + time.Minute)
}
