package mockpds

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// What a write costs.
const (
	createPoints = 3
	updatePoints = 2
	deletePoints = 1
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

func writeCharges(points int) func(*call) []charge {
	return func(c *call) []charge {
		did := c.account.DID.String()
		return []charge{{windowKey{writesPerHour(), did}, points}, {windowKey{limit{35_000, day}, did}, points}}
	}
}

func applyWritesCharges(c *call) []charge {
	cost := map[string]int{createOp: createPoints, updateOp: updatePoints, deleteOp: deletePoints}
	points := 0
	for _, op := range c.input["writes"].([]any) {
		points += cost[op.(map[string]any)["$type"].(string)]
	}
	return writeCharges(points)(c)
}

func loginCharges(c *call) []charge {
	who := c.input["identifier"].(string)
	return []charge{{windowKey{limit{300, day}, who}, 1}, {windowKey{limit{30, 5 * time.Minute}, who}, 1}}
}

func signUpCharges(*call) []charge {
	return []charge{{windowKey{limit: limit{100, 5 * time.Minute}}, 1}}
}

func uploadCharges(*call) []charge { return []charge{{windowKey{limit: limit{1000, day}}, 1}} }

// spend charges a request to every limit, even when one of them refuses it,
// and describes in header the limit that is exceeded or else the nearest.
func (s *Server) spend(c *call, header http.Header) error {
	if !s.rateLimits {
		return nil
	}
	charges := []charge{{windowKey{limit: limit{3000, 5 * time.Minute}}, 1}}
	if c.route.charges != nil {
		charges = append(charges, c.route.charges(c)...)
	}
	now := s.now()
	var nearest *window
	for _, ch := range charges {
		if ch.points == 0 {
			continue
		}
		w := s.windows[ch.windowKey]
		if w == nil || !now.Before(w.ends) {
			w = &window{limit: ch.limit, ends: now.Add(ch.limit.period)}
			s.windows[ch.windowKey] = w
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
