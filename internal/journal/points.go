package journal

import (
	"slices"
	"sort"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// points is an account's spending over the last day, oldest first.
type points struct {
	spends []spend
	total  int
}

type spend struct {
	at     int64 // Unix nanoseconds, never decreasing
	before int   // the total before this spend
}

func (p *points) spend(at time.Time, cost int) {
	if cost == 0 {
		return
	}
	s := spend{at.UnixNano(), p.total}
	if n := len(p.spends); n > 0 {
		s.at = max(s.at, p.spends[n-1].at)
	}
	p.spends, p.total = append(p.spends, s), p.total+cost
}

func (p *points) after(t time.Time) int {
	return sort.Search(len(p.spends), func(i int) bool { return p.spends[i].at > t.UnixNano() })
}

func (p *points) sweep(now time.Time) {
	p.spends = slices.Delete(p.spends, 0, p.after(now.Add(-day)))
}

// Spent returns the write points that the account used in the last window,
// which is at most a day.
func (tx *Tx) Spent(account syntax.DID, window time.Duration) int {
	p := &tx.index.account(account).points
	if i := p.after(tx.Now.Add(-window)); i < len(p.spends) {
		return p.total - p.spends[i].before
	}
	return 0
}

// Fits returns when the account's spending over window will be down to room
// points, which may be in the past. The window slides, where the server's is
// fixed, so the answer can be late but is never early.
func (tx *Tx) Fits(account syntax.DID, window time.Duration, room int) time.Time {
	p := &tx.index.account(account).points
	keep := sort.Search(len(p.spends), func(i int) bool { return p.total-p.spends[i].before <= room })
	if keep == 0 {
		return time.Time{}
	}
	return time.Unix(0, p.spends[keep-1].at).Add(window).UTC()
}
