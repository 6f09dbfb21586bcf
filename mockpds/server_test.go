package mockpds_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

func TestAgentPosts(t *testing.T) {
	pds := mockpds.New(t)
	agent := pds.Account("agent.test")
	client := agent.Client()

	require.NoError(t, post(t.Context(), client, "Hello."))

	require.Len(t, agent.Posts(), 1)
	assert.Equal(t, "Hello.", agent.Posts()[0].Text())
}

func TestListen(t *testing.T) {
	pds, err := mockpds.Listen("")
	require.NoError(t, err)
	defer pds.Close()
	assert.Regexp(t, `^http://127\.0\.0\.1:\d+$`, pds.URL())

	_, err = mockpds.Listen(strings.TrimPrefix(pds.URL(), "http://"))
	assert.ErrorContains(t, err, "mockpds: listen tcp")
}

func TestClosedServerKeepsItsState(t *testing.T) {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")
	agent.Post("kept")
	pds.Close()
	pds.Close()
	assert.Equal(t, lost, outcome(post(t.Context(), agent.Client(), "refused")))
	assert.Equal(t, []string{"kept"}, texts(agent))
}

func TestConcurrentWrites(t *testing.T) {
	pds := mockpds.New(t, mockpds.WithClock(new(clock).now))
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() { assert.NoError(t, post(t.Context(), pds.Account("agent.test").Client(), fmt.Sprint(i))) })
	}
	wg.Wait()
	assert.Len(t, pds.Account("agent.test").Posts(), 20)
}

func TestRequestsHoldNoCredentials(t *testing.T) {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")
	client := agent.Client()
	_, err := atproto.ServerCreateSession(t.Context(), client, &atproto.ServerCreateSession_Input{Identifier: agent.Handle, Password: agent.Password})
	require.NoError(t, err)
	require.NoError(t, post(t.Context(), client, "hello"))

	requests := pds.Requests()
	require.Len(t, requests, 2)
	assert.Empty(t, requests[0].Body)
	assert.Contains(t, string(requests[1].Body), "hello")
	assert.Equal(t, "REDACTED", requests[1].Header.Get("Authorization"))
}

// logSpy is a test whose log and cleanup can be seen from outside.
type logSpy struct {
	testing.TB
	log     string
	cleanup func()
}

func (s *logSpy) Logf(format string, args ...any) { s.log += fmt.Sprintf(format, args...) }
func (s *logSpy) Cleanup(f func())                { s.cleanup = f }

func TestUnimplementedMethodIsVisible(t *testing.T) {
	spy := &logSpy{TB: t}
	pds := mockpds.New(spy)
	assert.Equal(t, "501 MethodNotImplemented", outcomeOf(bsky.FeedGetTimeline(t.Context(), pds.Account("agent.test").Client(), "", "", 7)))
	spy.cleanup()

	r := pds.Requests()[0]
	assert.Equal(t, "app.bsky.feed.getTimeline", r.Method)
	assert.Equal(t, "7", r.Query.Get("limit"))
	assert.Equal(t, 501, r.Status)
	assert.Contains(t, spy.log, r.Method)
}
