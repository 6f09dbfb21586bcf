package lookup

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/semaphore"
)

const (
	// concurrency bounds the requests that one Finder has in flight.
	concurrency = 8
	// carryFor is how long the answers from the start of a call serve the rest
	// of it. A call that is held up for longer asks again.
	carryFor = time.Minute
)

// A Finder makes the lookups for one check. It asks each question once, unless
// it is waiting for the index, and is safe for concurrent use.
type Finder struct {
	platform Platform
	cache    *Cache
	now      time.Time
	since    time.Time // when its oldest answer was fetched
	slots    *semaphore.Weighted

	posts   asked[Target, sighting]
	hosted  asked[syntax.ATURI, listing]
	gates   asked[syntax.ATURI, bool] // by the gate's URI: whether it shuts anyone out
	labels  asked[syntax.DID, label]
	blocks  asked[syntax.DID, blockState]
	handles asked[syntax.Handle, syntax.DID]
	members asked[string, []member]
	lines   asked[string, []chatLine] // by conversation
	session asked[string, Session]

	pauses        atomic.Int32 // how many times the call has waited for the index
	noViews       atomic.Bool  // getPosts and getProfiles do not answer this client
	tokenRejected atomic.Bool  // that is because of a token, which may be replaced
}

// New returns a Finder that reuses what cache learned shortly before now.
func New(p Platform, cache *Cache, now time.Time) *Finder {
	return &Finder{platform: p, cache: cache, now: now, since: now, slots: semaphore.NewWeighted(concurrency)}
}

// After gives the new Finder f the answers of an earlier check in the same call,
// which may be nil, and returns f. It leaves out lookups that failed, and records
// that must be fetched afresh.
func (f *Finder) After(earlier *Finder) *Finder {
	if earlier == nil || earlier.tokenRejected.Load() || f.now.Sub(earlier.since).Abs() >= carryFor {
		return f
	}
	f.since = earlier.since
	f.pauses.Store(earlier.pauses.Load())
	f.noViews.Store(earlier.noViews.Load())
	for target, s := range earlier.posts.successes() {
		if !target.Fresh {
			f.posts.set(target, s, nil)
		}
	}
	f.hosted.copy(&earlier.hosted)
	f.gates.copy(&earlier.gates)
	f.labels.copy(&earlier.labels)
	f.blocks.copy(&earlier.blocks)
	f.members.copy(&earlier.members)
	return f
}

// each calls fn with every key at once, and waits for them all.
func each[K any](keys []K, fn func(K)) {
	var wg sync.WaitGroup
	for _, key := range keys {
		wg.Go(func() { fn(key) })
	}
	wg.Wait()
}

// distinct returns, in order and once each, the keys that keep accepts.
func distinct[K comparable](keys []K, keep func(K) bool) (kept []K) {
	seen := make(map[K]bool, len(keys))
	for _, key := range keys {
		if !seen[key] && keep(key) {
			kept = append(kept, key)
		}
		seen[key] = true
	}
	return kept
}
