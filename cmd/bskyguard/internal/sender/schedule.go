package sender

import "time"

// A write that the PDS turns down still costs write points, so a batch that
// keeps failing is tried less and less often.
const (
	firstWait   = time.Second
	longestWait = 10 * time.Minute
)

// A job is a batch with work to be done. A new decision by the owner makes it a
// new job, which does not wait for the failures of the old one.
type job struct {
	batch   string
	decided int64
}

// A schedule says when each job is next to be tried.
type schedule map[job]turn

type turn struct {
	at    time.Time
	tries int
}

// due returns those of jobs whose turn has come, in the same order. A job that s
// has not seen gets its first turn after delay, and one not in jobs is forgotten.
func (s *schedule) due(jobs []job, delay time.Duration) (due []job) {
	now, current := time.Now(), make(schedule, len(jobs))
	for _, j := range jobs {
		t, known := (*s)[j]
		if !known {
			t.at = now.Add(delay)
		}
		if current[j] = t; !now.Before(t.at) {
			due = append(due, j)
		}
	}
	*s = current
	return due
}

// postpone counts a try at j, and sets the next in case it is needed.
func (s *schedule) postpone(j job) {
	tries := (*s)[j].tries
	(*s)[j] = turn{at: time.Now().Add(min(firstWait<<min(tries, 20), longestWait)), tries: tries + 1}
}
