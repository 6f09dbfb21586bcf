package modeltest_test

import (
	"context"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
)

// together runs n functions at once against a PDS that is slow and makes no
// faults. They start a little apart, so that a history replays in one order.
func (m *model) together(n int, do func(i int)) {
	m.slow = true
	defer func() { m.slow = false }()
	var wg sync.WaitGroup
	for i := range n {
		time.Sleep(1100 * time.Microsecond)
		wg.Go(func() { do(i) })
	}
	wg.Wait()
	time.Sleep(time.Millisecond)
}

// equalCalls makes equal indigo calls at once. Identical replies are one write, a
// like leaves one record, and of equal posts or messages all but one are refused.
func (m *model) equalCalls(first int) {
	d := m.newDeed()
	name := d.names[0]
	known := m.content(name)
	known.chosenKeys = d.kind == batchctx.KindPost && rapid.Bool().Draw(m.t, "chosen rkeys")
	requests := make([]request, rapid.IntRange(2, 3).Draw(m.t, "calls"))
	clients := make([]int, len(requests))
	for i := range requests {
		clients[i] = (first + rapid.IntRange(0, 1).Draw(m.t, "other client")) % 2
		if requests[i] = m.request(clients[i], d, name, d.target, d.target); known.chosenKeys {
			requests[i].rkey = m.newKey()
		}
	}

	results, errs := make([]entry, len(requests)), make([]error, len(requests))
	m.together(len(requests), func(i int) { results[i], errs[i] = m.perform(context.Background(), clients[i], requests[i]) })
	m.t.Logf("%d calls at once for the %s %q: %v", len(requests), d.kind, name, errs)

	if d.kind == batchctx.KindLike {
		known.extra, known.askedAgain = len(requests)-1, true
	}
	for i, got := range results {
		if errs[i] != nil {
			if !notSent(errs[i]) {
				m.broken(ownRecord, "a call for %q met no fault, and took on another's doubt: %v", name, errs[i])
			}
			continue
		}
		m.requireStored(got)
		m.requireKey(requests[i], got)
		known.given[got.id] = true
		separate := d.kind == batchctx.KindPost || d.kind == batchctx.KindMessage
		if separate && slices.ContainsFunc(results[:i], func(other entry) bool { return other.id == got.id }) {
			m.broken(ownRecord, "two calls made at once for the %s %q both got %s", d.kind, name, got.id)
		}
	}
	if !known.chosenKeys {
		d.names = d.names[:1]
		m.jobs = append(m.jobs, job{deeds: []deed{d}})
	}
}
