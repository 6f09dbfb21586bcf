package main

import (
	"fmt"
	"io"
	"sync"
)

// A tally is the sum of the rounds that were audited.
type tally struct {
	mu                        sync.Mutex
	writes, requests, faults  int
	workerKills, gatewayKills int
	verdict                   *verdict
}

func newTally() *tally { return &tally{verdict: newVerdict()} }

func (t *tally) add(writes int, s *stage, v *verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes += writes
	t.requests += int(s.faults.requests.Load())
	t.faults += int(s.faults.injected.Load())
	t.workerKills += int(s.killed.Load())
	t.gatewayKills += s.gatewayKills()
	t.verdict.stored += v.stored
	t.verdict.deleted += v.deleted
	for state, n := range v.unsent {
		t.verdict.unsent[state] += n
	}
	for d, found := range v.defects {
		t.verdict.defects[d] = append(t.verdict.defects[d], found...)
	}
}

// report prints the figures, and returns an error if there is any defect.
func (t *tally) report(w io.Writer) error {
	fmt.Fprintf(w, "writes audited: %d\nrequests: %d\nfaults: %d\nkills of a worker: %d\nkills of a gateway: %d\n",
		t.writes, t.requests, t.faults, t.workerKills, t.gatewayKills)
	return t.verdict.report(w)
}
