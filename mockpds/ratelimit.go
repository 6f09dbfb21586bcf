package mockpds

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

const day = 24 * time.Hour

// limit is so many points in a period that starts when the first is spent.
type limit struct {
	points int
	period time.Duration
}

func writesPerHour() limit { return limit{5000, time.Hour} }

type windowKey struct {
	limit   limit
	subject string
}

type window struct {
	limit limit
	spent int
	ends  time.Time
}

// charge is what one request costs under one limit.
type charge struct {
	windowKey
	points int
}

// charges returns what c costs. A subject of "" stands for the one address.
func (c *call) charges() []charge {
	all := []charge{{windowKey{limit: limit{3000, 5 * time.Minute}}, 1}}
	add := func(l limit, subject string, points int) { all = append(all, charge{windowKey{l, subject}, points}) }
	switch c.nsid {
	case createAccountNSID:
		add(limit{100, 5 * time.Minute}, "", 1)
	case createSessionNSID:
		add(limit{300, day}, c.text("identifier"), 1)
		add(limit{30, 5 * time.Minute}, c.text("identifier"), 1)
	case uploadBlobNSID:
		add(limit{1000, day}, "", 1)
	}
	points := 0
	for _, o := range c.operations() {
		points += map[string]int{createOp: 3, updateOp: 2, deleteOp: 1}[o.op]
	}
	if points > 0 {
		add(writesPerHour(), c.account.DID.String(), points)
		add(limit{35_000, day}, c.account.DID.String(), points)
	}
	return all
}

// spend charges a request to every limit, even when one of them refuses it,
// and describes in header the limit that is exceeded or else the nearest.
func (c *call) spend(header http.Header) error {
	if !c.rateLimits {
		return nil
	}
	now := c.now()
	var nearest *window
	for _, ch := range c.charges() {
		w := c.windows[ch.windowKey]
		if w == nil || !now.Before(w.ends) {
			w = &window{limit: ch.limit, ends: now.Add(ch.limit.period)}
			c.windows[ch.windowKey] = w
		}
		w.spent += ch.points
		if nearest == nil || nearest.left() >= 0 && w.left() < nearest.left() {
			nearest = w
		}
	}
	nearest.describe(header, now)
	if nearest.left() < 0 {
		return rateLimitExceeded()
	}
	return nil
}

func (w *window) left() int { return w.limit.points - w.spent }

func (w *window) describe(header http.Header, now time.Time) {
	header.Set("RateLimit-Limit", strconv.Itoa(w.limit.points))
	header.Set("RateLimit-Remaining", strconv.Itoa(max(w.left(), 0)))
	header.Set("RateLimit-Reset", strconv.FormatInt(w.ends.Unix(), 10))
	header.Set("RateLimit-Policy", fmt.Sprintf("%d;w=%d", w.limit.points, w.limit.period/time.Second))
	if w.left() < 0 {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(w.ends.Sub(now).Seconds()))))
	}
}

func rateLimitExceeded() error {
	return &xrpcError{http.StatusTooManyRequests, "RateLimitExceeded", "rate limit exceeded"}
}
