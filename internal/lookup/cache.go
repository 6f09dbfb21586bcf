package lookup

import (
	"maps"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// reuseFor is how long an answer may stand in for a lookup.
const reuseFor = 5 * time.Minute

// A Cache holds a client's recent answers, of the kinds that seldom or never change.
// Posts, labels, gates and blocks are not among them: each call asks for its own.
// Its zero value is ready to use, and it is safe for concurrent use.
type Cache struct {
	handles  recent[syntax.DID]
	members  recent[[]member] // of direct conversations
	sessions recent[Session]
}

type recent[V any] struct {
	mu      sync.Mutex
	answers map[string]dated[V]
	sweepAt int
}

type dated[V any] struct {
	value V
	at    time.Time
}

func (d dated[V]) stale(now time.Time) bool { return now.Sub(d.at).Abs() >= reuseFor }

// reuse returns a recent answer for key, or else fetches one. It keeps that
// only if fetch says so.
func (s *recent[V]) reuse(f *Finder, key string, fetch func() (value V, keep bool, err error)) (V, error) {
	key = f.platform.Host + " " + key
	s.mu.Lock()
	d, ok := s.answers[key]
	s.mu.Unlock()
	if ok && !d.stale(f.now) {
		return d.value, nil
	}
	value, keep, err := fetch()
	if err != nil || !keep {
		return value, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers == nil {
		s.answers = map[string]dated[V]{}
	}
	if len(s.answers) >= s.sweepAt {
		maps.DeleteFunc(s.answers, func(_ string, d dated[V]) bool { return d.stale(f.now) })
		s.sweepAt = 2*len(s.answers) + 64
	}
	s.answers[key] = dated[V]{value, f.now}
	return value, nil
}
