package lookup

import (
	"errors"
	"maps"
	"sync"
)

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
