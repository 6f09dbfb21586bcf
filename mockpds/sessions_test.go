package mockpds_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	expired = "400 ExpiredToken"
	limited = "429 RateLimitExceeded"
)

func TestTokensExpireByTheClock(t *testing.T) {
	var c clock
	p := signUp(t, mockpds.New(t, mockpds.WithClock(c.now)).URL())[0]
	session, refresh := query("server.getSession", ""), procedure("server.refreshSession", "")

	c.advance(2*time.Hour - time.Second)
	assert.Equal(t, ok, p.send(t, session).Outcome)
	c.advance(time.Second)
	assert.Equal(t, expired, p.send(t, session).Outcome)
	assert.Equal(t, ok, p.send(t, refresh.as("$REFRESH")).Outcome)
	assert.Equal(t, ok, p.send(t, session).Outcome)

	c.advance(2 * time.Hour)
	assert.Equal(t, expired, p.send(t, refresh.as("$OLDREFRESH")).Outcome, "a used token, after its grace")
	c.advance(90 * 24 * time.Hour)
	assert.Equal(t, expired, p.send(t, refresh.as("$REFRESH")).Outcome)
}

func TestExpireTokensMakesAClientRefresh(t *testing.T) {
	pds := mockpds.New(t, mockpds.WithClock(new(clock).now))
	agent := pds.Account("agent.test")
	client, err := atclient.LoginWithPasswordHost(t.Context(), pds.URL(), agent.Handle, agent.Password, "", nil)
	require.NoError(t, err)

	pds.ExpireTokens()
	_, err = atproto.ServerGetSession(t.Context(), client)
	require.NoError(t, err)

	var statuses []int
	for _, r := range pds.Requests() {
		statuses = append(statuses, r.Status)
	}
	assert.Equal(t, []int{http.StatusOK, http.StatusBadRequest, http.StatusOK, http.StatusOK}, statuses)
}

func TestWritePointsRunOutAndReturn(t *testing.T) {
	var c clock
	p := signUp(t, mockpds.New(t, mockpds.WithClock(c.now), mockpds.WithRateLimits()).URL())[0]
	rejected := apply(slices.Repeat([]string{op("create", posts, "", `{}`)}, 1666)...)
	note := create(notes, "", hello)

	require.Equal(t, invalid, p.send(t, rejected).Outcome)
	got := p.send(t, remove(notes, "a"))
	assert.Equal(t, ok, got.Outcome)
	assert.Equal(t, "1 of 5000 (5000;w=3600), reset true, retry false", got.Limits)
	assert.Equal(t, limited, p.send(t, note).Outcome)
	assert.Equal(t, ok, p.send(t, list(notes, "")).Outcome)
	c.advance(time.Hour)
	assert.Equal(t, ok, p.send(t, note).Outcome)
}

func TestLoginsAreLimited(t *testing.T) {
	p := signUp(t, mockpds.New(t, mockpds.WithClock(new(clock).now), mockpds.WithRateLimits()).URL())[0]
	for range 30 {
		require.Equal(t, ok, p.send(t, login("$HANDLE", "$PASSWORD")).Outcome)
	}
	assert.Equal(t, limited, p.send(t, login("$HANDLE", "$PASSWORD")).Outcome)
}
