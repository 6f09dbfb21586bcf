package lookup

import (
	"context"
	"errors"
	"maps"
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

	posts   asked[Target, shown]
	hosted  asked[syntax.ATURI, *record] // by the repo's own PDS; nil if it has none
	gates   asked[syntax.ATURI, bool]    // by the gate's URI: whether it shuts anyone out
	labels  asked[syntax.DID, label]
	blocks  asked[syntax.DID, blockState]
	handles asked[syntax.Handle, syntax.DID]
	members asked[string, []member]
	lines   asked[string, []Message] // by conversation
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

// asked holds the questions of one kind, and their answers or errors.
type asked[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]func() (V, error)
}

// ask returns the answer for key, and calls fetch only if nobody has asked yet.
func (a *asked[K, V]) ask(key K, fetch func() (V, error)) (V, error) {
	a.mu.Lock()
	answer := a.answers[key]
	if answer == nil {
		answer = sync.OnceValues(fetch)
		a.put(key, answer)
	}
	a.mu.Unlock()
	return answer()
}

// set records an answer that came with others, in place of any earlier one.
func (a *asked[K, V]) set(key K, value V, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.put(key, func() (V, error) { return value, err })
}

func (a *asked[K, V]) put(key K, answer func() (V, error)) {
	if a.answers == nil {
		a.answers = map[K]func() (V, error){}
	}
	a.answers[key] = answer
}

// get returns errUnasked if key was not asked.
func (a *asked[K, V]) get(key K) (value V, err error) {
	a.mu.Lock()
	answer := a.answers[key]
	a.mu.Unlock()
	if answer == nil {
		return value, errUnasked
	}
	return answer()
}

func (a *asked[K, V]) lacks(key K) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.answers[key] == nil
}

func (a *asked[K, V]) successes() map[K]V {
	a.mu.Lock()
	answers := maps.Clone(a.answers)
	a.mu.Unlock()
	values := make(map[K]V, len(answers))
	for key, answer := range answers {
		if value, err := answer(); err == nil {
			values[key] = value
		}
	}
	return values
}

func (a *asked[K, V]) copy(from *asked[K, V]) {
	for key, value := range from.successes() {
		a.set(key, value, nil)
	}
}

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
