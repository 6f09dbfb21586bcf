package main

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

// faults makes a share of requests go wrong.
type faults struct {
	share              float64
	requests, injected atomic.Int64

	mu   sync.Mutex
	rng  *rand.Rand
	late chan struct{} // releases the commits that are late now
}

// strike counts a request, and reports whether it is to go wrong. f is locked.
func (f *faults) strike() bool {
	f.requests.Add(1)
	if f.rng.Float64() >= f.share {
		return false
	}
	f.injected.Add(1)
	return true
}

func (f *faults) forProxy(*http.Request) testbed.Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.strike() {
		return testbed.Pass
	}
	return pick(f.rng, testbed.Drop, testbed.Fail, testbed.LoseResponse, testbed.FailAfter)
}

func (f *faults) forMock(r mockpds.Request) mockpds.Fault {
	// With a chance for each of its records, a lookup of many posts would nearly always fail.
	if r.PartOf != "" {
		return mockpds.Pass()
	}
	// A commit is late by some requests, so it lands before, among or after
	// the lookups and the retry that follow it.
	if f.requests.Load()%20 == 0 {
		f.land()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.strike() {
		return mockpds.Pass()
	}
	choices := []mockpds.Fault{
		mockpds.Drop(), mockpds.Fail(http.StatusServiceUnavailable, "NotEnoughResources"),
		mockpds.LoseResponse(), mockpds.FailAfterCommit(http.StatusBadGateway),
	}
	if isWrite := len(r.Body) > 0; isWrite {
		choices = append(choices, mockpds.RateLimited(0), mockpds.Fail(http.StatusBadRequest, "InvalidRequest"))
		// No client could stop a late create from undoing a deletion.
		if !bytes.Contains(r.Body, []byte(deleteMark)) {
			if f.late == nil {
				f.late = make(chan struct{})
			}
			choices = append(choices, mockpds.CommitLate(f.late))
		}
	}
	return pick(f.rng, choices...)
}

func (f *faults) land() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.late != nil {
		close(f.late)
		f.late = nil
	}
}
