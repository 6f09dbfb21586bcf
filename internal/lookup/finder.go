package lookup

import (
	"context"
	"errors"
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

	posts    asked[Target, shown]
	hosted   asked[syntax.ATURI, *record] // by the repo's own PDS; nil if it has none
	gates    asked[syntax.ATURI, bool]    // by the gate's URI: whether it shuts anyone out
	labels   asked[syntax.DID, label]
	blocks   asked[syntax.DID, blockState]
	handles  asked[string, syntax.DID]
	members  asked[string, []member]
	lines    asked[string, []Message] // by conversation
	sessions asked[string, session]   // by the hash of a token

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
	for target, s := range earlier.posts.successes {
		if !target.Fresh {
			f.posts.set(target, s, nil)
		}
	}
	f.hosted.copy(&earlier.hosted)
	f.gates.copy(&earlier.gates)
	f.labels.copy(&earlier.labels)
	f.blocks.copy(&earlier.blocks)
	f.handles.copy(&earlier.handles)
	f.members.copy(&earlier.members)
	f.lines.copy(&earlier.lines)
	f.sessions.copy(&earlier.sessions)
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

// awaitIndex fetches again those keys that the index is behind on, until none is
// left or the call has waited its share.
func awaitIndex[K comparable](ctx context.Context, f *Finder, keys []K, behind func(K) bool, fetch func(context.Context, []K)) {
	for keys = distinct(keys, behind); len(keys) > 0 && f.pause(ctx); keys = distinct(keys, behind) {
		fetch(ctx, keys)
	}
}

// pause reports whether it waited. One call waits for two seconds in all, since
// the index is usually under a second behind.
func (f *Finder) pause(ctx context.Context) bool {
	pauses := [...]time.Duration{250, 250, 350, 450, 700}
	n := int(f.pauses.Add(1)) - 1
	if n >= len(pauses) {
		return false
	}
	pause := pauses[n] * time.Millisecond
	// What follows the wait needs time too: a write, or a seal to resume from.
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 2*pause {
		f.pauses.Store(int32(len(pauses)))
		return false
	}
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

var errUnasked = errors.New("it was not looked up for this check")

// asked holds the questions of one kind. Each has a func() (V, error) that gives its answer.
type asked[K comparable, V any] struct{ answers sync.Map }

// ask returns the answer for key, and calls fetch only if nobody has asked yet.
func (a *asked[K, V]) ask(key K, fetch func() (V, error)) (V, error) {
	a.answers.LoadOrStore(key, sync.OnceValues(fetch))
	return a.get(key)
}

// set records an answer that came with others, in place of any earlier one.
func (a *asked[K, V]) set(key K, value V, err error) {
	a.answers.Store(key, func() (V, error) { return value, err })
}

// get returns errUnasked if key was not asked.
func (a *asked[K, V]) get(key K) (value V, err error) {
	if answer, ok := a.answers.Load(key); ok {
		return answer.(func() (V, error))()
	}
	return value, errUnasked
}

func (a *asked[K, V]) lacks(key K) bool {
	_, ok := a.answers.Load(key)
	return !ok
}

// successes is an iterator over the answers that are no error.
func (a *asked[K, V]) successes(yield func(K, V) bool) {
	for key := range a.answers.Range {
		if value, err := a.get(key.(K)); err == nil && !yield(key.(K), value) {
			return
		}
	}
}

func (a *asked[K, V]) copy(from *asked[K, V]) {
	for key, value := range from.successes {
		a.set(key, value, nil)
	}
}

// reuseFor is how long an answer may stand in for a lookup.
const reuseFor = 5 * time.Minute

// A Cache holds a client's recent answers, of the kinds that seldom or never change.
// Posts, labels, gates and blocks are not among them: each call asks for its own.
// Its zero value is ready to use, and it is safe for concurrent use.
type Cache struct{ latest atomic.Pointer[recent] }

// recent holds the answers since some time, which are all dropped together.
type recent struct {
	since    time.Time
	handles  asked[string, syntax.DID]
	members  asked[string, []member] // of direct conversations
	sessions asked[string, session]
}

func (f *Finder) recent() *recent {
	r := f.cache.latest.Load()
	if r == nil || f.now.Sub(r.since).Abs() >= reuseFor {
		r = &recent{since: f.now}
		f.cache.latest.Store(r)
	}
	return r
}

// reuse returns the answer for key that f has, or else a recent one, or else it fetches
// one. That is added to the recent ones only if fetch says so.
func reuse[V any](f *Finder, own, recent *asked[string, V], key string, fetch func() (value V, keep bool, err error)) (V, error) {
	return own.ask(key, func() (V, error) {
		key := f.platform.Host + " " + key
		if value, err := recent.get(key); err == nil {
			return value, nil
		}
		value, keep, err := fetch()
		if err == nil && keep {
			recent.set(key, value, nil)
		}
		return value, err
	})
}
