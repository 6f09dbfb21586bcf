package lookup

import (
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/semaphore"

	"github.com/bskyguard/bskyguard/batchctx"
)

// concurrency bounds the requests that one Finder has in flight.
const concurrency = 8

// A Finder makes the lookups for one check. It asks each question once, and is
// safe for concurrent use.
type Finder struct {
	platform Platform
	cache    *Cache
	now      time.Time
	slots    *semaphore.Weighted

	posts   asked[syntax.ATURI, *batchctx.Fetched]
	fresh   asked[syntax.ATURI, *batchctx.Fetched]
	handles asked[syntax.Handle, syntax.DID]
	labels  asked[syntax.DID, bool]
	members asked[string, []syntax.DID]
	session asked[string, Session]
}

// New returns a Finder that reuses what cache learned shortly before now.
func New(p Platform, cache *Cache, now time.Time) *Finder {
	return &Finder{platform: p, cache: cache, now: now, slots: semaphore.NewWeighted(concurrency)}
}

// Offline returns a Finder whose every lookup fails with ErrOffline.
func Offline() *Finder { return New(Platform{}, new(Cache), time.Time{}) }

// asked holds the questions of one kind, and their answers or errors.
type asked[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]func() (V, error)
}

func (a *asked[K, V]) ask(key K, fetch func() (V, error)) (V, error) {
	a.mu.Lock()
	answer := a.answers[key]
	if answer == nil {
		if a.answers == nil {
			a.answers = map[K]func() (V, error){}
		}
		answer = sync.OnceValues(fetch)
		a.answers[key] = answer
	}
	a.mu.Unlock()
	return answer()
}

// answer returns nil if key was not asked.
func (a *asked[K, V]) answer(key K) func() (V, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.answers[key]
}
