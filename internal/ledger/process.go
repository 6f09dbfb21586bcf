package ledger

import (
	"sync"
	"time"
)

// process is what the calls of one process share about a ledger, and no entry says.
type process struct {
	mu      sync.Mutex
	awaited map[string]int // by claim, the calls that are waiting for it
	stamped time.Time      // the latest that Stamps gave out
}

// Await notes that a call in this process is waiting for a claim's outcome,
// until it calls done.
func (j *Store) Await(claim string) (done func()) {
	p := j.process
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.awaited == nil {
		p.awaited = map[string]int{}
	}
	p.awaited[claim]++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.awaited[claim]--; p.awaited[claim] == 0 {
			delete(p.awaited, claim)
		}
	}
}

// IsAwaited reports whether any call in this process is waiting for a claim.
func (j *Store) IsAwaited(claim string) bool {
	j.process.mu.Lock()
	defer j.process.mu.Unlock()
	return j.process.awaited[claim] > 0
}

// Stamps returns the first of n times for createdAt, a millisecond apart, that no
// other call in this process gets. Feeds drop or reorder posts that share one.
func (j *Store) Stamps(n int) time.Time {
	p := j.process
	p.mu.Lock()
	defer p.mu.Unlock()
	first := j.Now().Truncate(time.Millisecond)
	// A lead of over a minute means that the clock was put back.
	if lead := p.stamped.Sub(first); 0 <= lead && lead < time.Minute {
		first = p.stamped.Add(time.Millisecond)
	}
	p.stamped = first.Add(time.Duration(n-1) * time.Millisecond)
	return first
}
