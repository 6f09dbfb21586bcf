package lookup

import (
	"context"
	"time"
)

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
