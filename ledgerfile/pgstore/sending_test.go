package pgstore_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestSendsStopWithTheDatabaseAndCarryOn(t *testing.T) {
	database, control := ownServer(t)
	s, l := ledgertest.NewStory(t), ledgertest.Open(t, database)
	client := s.Client(l)
	batch, err := client.Seal(t.Context(), s.Messages(5)...)
	require.NoError(t, err)

	// The third message is claimed and stored, but its outcome is not recorded.
	var messages atomic.Int64
	s.PDS.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == "chat.bsky.convo.sendMessage" && messages.Add(1) == 3 {
			control("crash")
		}
		return mockpds.Pass()
	})
	_, err = client.Resume(t.Context(), batch.ID())
	assert.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
	_, err = client.Resume(t.Context(), batch.ID())
	assert.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
	_, err = client.Send(t.Context(), batchctx.Post("While it is down."))
	assert.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
	assert.Equal(t, ledgertest.MessageTexts(3), s.Received())
	assert.Empty(t, s.Agent.Posts())

	control("start")
	assert.Equal(t, []ledgerfile.State{ledgerfile.Sent, ledgerfile.Sent, ledgerfile.Unknown, ledgerfile.Ready, ledgerfile.Ready},
		ledgertest.States(t, l, batch.ID()))
	r, err := client.Resume(t.Context(), batch.ID())
	require.NoError(t, err)
	assert.Equal(t, 5, r.Count(ledgerfile.Sent))
	assert.Equal(t, ledgertest.MessageTexts(5), s.Received())
}

func TestAClaimWhoseCommitBreaks(t *testing.T) {
	for name, tt := range map[string]struct {
		cut     cut
		wantErr error
		posts   int
	}{
		"never arrives":                        {cut{}, guardedxrpc.ErrUnavailable, 0},
		"loses its answer":                     {cut{deliver: true}, nil, 1},
		"loses its answer and then the server": {cut{deliver: true, stayDown: true}, guardedxrpc.ErrUnavailable, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, p := ledgertest.NewStory(t), newProxy(t, ledgertest.Postgres(t))
			client := s.Client(ledgertest.Open(t, p.url))
			batch, err := client.Seal(t.Context(), batchctx.Post("Hello."))
			require.NoError(t, err)
			tt.cut.marker = `"writes"`
			p.next.Store(&tt.cut)

			_, err = client.Resume(t.Context(), batch.ID())
			assert.ErrorIs(t, err, tt.wantErr)
			assert.Len(t, s.Agent.Posts(), tt.posts)
			assert.Nil(t, p.next.Load(), "the connection was cut")

			p.down.Store(false)
			_, err = client.Resume(t.Context(), batch.ID())
			assert.NoError(t, err)
			assert.Len(t, s.Agent.Posts(), 1)
		})
	}
}

func TestAPostIsFourRoundTrips(t *testing.T) {
	s, p := ledgertest.NewStory(t), newProxy(t, ledgertest.Postgres(t))
	l, now := ledgertest.Open(t, p.url), time.Now()
	l.SetClock(func() time.Time { return now })
	// The first few describe each statement, and the rest fill the rate guard's hour.
	for n := range 70 {
		p.trips.Store(0)
		require.NoError(t, s.Post(t, l, fmt.Sprint("Post ", n)))
	}
	assert.EqualValues(t, 4, p.trips.Load())
	assert.Len(t, s.Agent.Posts(), 70)
}
