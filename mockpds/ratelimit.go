package mockpds

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

const (
	day          = 24 * time.Hour
	hourlyPoints = 5000
)

// limit is so many points in a period that starts when the first is spent.
type limit struct {
	points  int
	period  time.Duration
	subject string // "" stands for the one address
}

type window struct {
	limit
	left int
	ends time.Time
}

// spend charges a request to each of its limits, even when one of them refuses it,
// and describes in header the limit that is exceeded or else the nearest.
func (c *call) spend(header http.Header) error {
	if !c.rateLimits {
		return nil
	}
	var nearest *window
	charge := func(points int, limits ...limit) {
		for _, l := range limits {
			w := c.windows[l]
			if w == nil || !c.now().Before(w.ends) {
				w = &window{l, l.points, c.now().Add(l.period)}
				c.windows[l] = w
			}
			w.left -= points
			if nearest == nil || nearest.left >= 0 && w.left < nearest.left {
				nearest = w
			}
		}
	}
	charge(1, limit{3000, 5 * time.Minute, ""})
	points := 0
	for _, o := range c.operations() {
		points += map[string]int{createOp: 3, updateOp: 2, deleteOp: 1}[o.text("$type")]
	}
	switch {
	case points > 0:
		charge(points, limit{hourlyPoints, time.Hour, c.account.Handle}, limit{35_000, day, c.account.Handle})
	case c.Method == createAccountNSID:
		charge(1, limit{100, 5 * time.Minute, ""})
	case c.Method == createSessionNSID:
		charge(1, limit{300, day, c.text("identifier")}, limit{30, 5 * time.Minute, c.text("identifier")})
	case c.Method == uploadBlobNSID:
		charge(1, limit{1000, day, ""})
	}
	return nearest.describe(header, c.now())
}

// describe sets the headers, and returns the error to answer with if w is overspent.
func (w *window) describe(header http.Header, now time.Time) error {
	header.Set("RateLimit-Limit", strconv.Itoa(w.points))
	header.Set("RateLimit-Remaining", strconv.Itoa(max(w.left, 0)))
	header.Set("RateLimit-Reset", strconv.FormatInt(w.ends.Unix(), 10))
	header.Set("RateLimit-Policy", fmt.Sprintf("%d;w=%d", w.points, w.period/time.Second))
	if w.left >= 0 {
		return nil
	}
	header.Set("Retry-After", strconv.Itoa(int(math.Ceil(w.ends.Sub(now).Seconds()))))
	return &xrpcError{http.StatusTooManyRequests, "RateLimitExceeded", "rate limit exceeded"}
}
