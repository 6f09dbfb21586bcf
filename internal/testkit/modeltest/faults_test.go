package modeltest_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/mockpds"
)

// A call is a call to the library that has yet to return.
type call struct {
	client   int
	batch    string // "" if it makes its own
	names    []string
	cancel   func()
	standing map[string]standing // by name
	inner    bool                // it runs while a write of another call is in flight

	writes     int
	lookups    mockpds.Fault
	ledgerLost bool
	overlapped bool
	isResume   bool
}

func (m *model) call(client int, batch string, names []string, do func(context.Context)) *call {
	time.Sleep(time.Millisecond) // No two clients make a TID at the same instant.
	defer time.Sleep(time.Millisecond)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	c := &call{client: client, batch: batch, names: names, cancel: cancel, standing: map[string]standing{}, inner: len(m.calls) > 0, lookups: m.lookupFault(9)}
	m.grant(c)
	m.calls = append(m.calls, c)
	do(ctx)
	if m.calls = m.calls[:len(m.calls)-1]; c.ledgerLost {
		m.restart(client)
	}
	return c
}

// lookupFault draws what happens to every lookup until the next write. Lookups
// run concurrently, so a draw for each would not replay.
func (m *model) lookupFault(passes int) mockpds.Fault {
	if m.calm {
		return mockpds.Pass()
	}
	faults := append(make([]mockpds.Fault, passes), mockpds.Drop(), mockpds.Fail(500, "InternalServerError"), mockpds.Fail(400, "InvalidRequest"), mockpds.RateLimited(time.Second))
	return faults[rapid.IntRange(0, len(faults)-1).Draw(m.t, fmt.Sprintf("lookups (fail from %d)", passes))]
}

func (m *model) fault(r mockpds.Request) mockpds.Fault {
	isWrite := slices.Contains([]string{
		"com.atproto.repo.createRecord", "com.atproto.repo.putRecord", "com.atproto.repo.deleteRecord", "com.atproto.repo.applyWrites",
		"chat.bsky.convo.sendMessage", "chat.bsky.convo.sendMessageBatch",
	}, r.Method)
	if m.slow && isWrite {
		return mockpds.Delay(100 * time.Millisecond)
	}
	if len(m.calls) == 0 || strings.HasSuffix(r.Method, ".refreshSession") {
		return mockpds.Pass()
	}
	c := m.calls[len(m.calls)-1]
	if !isWrite {
		return c.lookups
	}
	if c.writes++; m.calm {
		return mockpds.Pass()
	}
	if fault := m.forced; fault != nil {
		m.forced, c.lookups = nil, mockpds.Drop()
		return *fault
	}

	switch rapid.SampledFrom([]string{"", "", "", "", "land", "other client", "crash", "cancel", "ledger fails"}).Draw(m.t, "in flight") {
	case "land":
		m.land()
	case "other client":
		if len(m.calls) == 1 {
			c.overlapped = true
			m.meanwhile(1 - c.client)
			m.grant(c)
		}
	case "crash":
		c.cancel()
		fallthrough
	case "ledger fails":
		c.ledgerLost = true
		require.NoError(m.t, m.clients[c.client].ledger.Close())
	case "cancel":
		c.cancel()
	}
	c.lookups = m.lookupFault(4)

	switch rapid.SampledFrom([]string{"pass", "late", "400", "lost", "drop", "503", "502 after commit", "429", "long 429", "slow", "timeout", "pass"}).Draw(m.t, "write") {
	case "late":
		m.pending = true
		return mockpds.CommitLate(m.late)
	case "400":
		return mockpds.Fail(http.StatusBadRequest, "InvalidRequest")
	case "lost":
		return mockpds.LoseResponse()
	case "drop":
		return mockpds.Drop()
	case "503":
		return mockpds.Fail(http.StatusServiceUnavailable, "NotEnoughResources")
	case "502 after commit":
		return mockpds.FailAfterCommit(http.StatusBadGateway)
	case "429":
		return mockpds.RateLimited(2 * time.Second)
	case "long 429":
		return mockpds.RateLimited(time.Hour)
	case "slow":
		m.pending = true // if the client leaves
		return mockpds.Delay(5 * time.Second)
	case "timeout":
		m.pending = true
		return mockpds.Delay(70 * time.Second)
	}
	return mockpds.Pass()
}

func (m *model) land() {
	close(m.late)
	if m.late = make(chan struct{}); len(m.calls) == 0 {
		time.Sleep(71 * time.Second) // for the delayed ones
		m.pending = false
		m.observe()
	}
}
