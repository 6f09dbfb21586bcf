package ledgertest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const sendMessage = "chat.bsky.convo.sendMessage"

func TestAnotherHandleFinishesABatch(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		s := ledgertest.NewStory(t)
		s.PDS.Inject(sendMessage, mockpds.Pass(), mockpds.RateLimited(time.Hour))
		r, err := s.Client(open()).Send(t.Context(), append(s.Messages(3), batchctx.Post(ledgertest.AwkwardText))...)
		require.Error(t, err)
		require.Len(t, s.Received(), 1)

		for range 2 {
			r, err = s.Client(open()).Resume(t.Context(), r.Batch)
			require.NoError(t, err)
		}
		assert.Equal(t, 4, r.Count(ledgerfile.Sent))
		assert.Equal(t, ledgertest.MessageTexts(3), s.Received())
		require.Len(t, s.Agent.Posts(), 1)
		assert.Equal(t, ledgertest.AwkwardText, s.Agent.Posts()[0].Text())
	})
}

func TestAVerdictFromElsewhereStopsASealedBatch(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		s := ledgertest.NewStory(t)
		client := s.Client(open())
		batch, err := client.Seal(t.Context(), batchctx.Reply(s.Question, "It is small."))
		require.NoError(t, err)
		require.NoError(t, open().MarkBot(t.Context(), s.PDS.Account("reader.test").DID, "asks everyone that"))

		_, err = client.Resume(t.Context(), batch.ID())
		assert.ErrorIs(t, err, guardedxrpc.ErrRefused)
		assert.Empty(t, s.Agent.Posts())
	})
}

func TestTheOwnerDecidesFromElsewhere(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		s, owner := ledgertest.NewStory(t), open()
		client := s.Client(open(), guardedxrpc.RequireApproval())
		r, err := client.Send(t.Context(), s.Messages(2)...)
		require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
		require.NoError(t, owner.Reject(t.Context(), r.Batch, "owner", "not that one", 1))
		require.NoError(t, owner.Approve(t.Context(), r.Batch, "owner"))

		_, err = client.Resume(t.Context(), r.Batch)
		require.NoError(t, err)
		assert.Equal(t, ledgertest.MessageTexts(1), s.Received())
		assert.Equal(t, []ledgerfile.State{ledgerfile.Sent, ledgerfile.Rejected}, ledgertest.States(t, owner, r.Batch))
	})
}

func TestAnUnknownMessageWaitsForAPerson(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		s := ledgertest.NewStory(t)
		s.PDS.Inject(sendMessage, mockpds.Drop())
		r, err := s.Client(open()).Send(t.Context(), s.Messages(1)...)
		require.ErrorIs(t, err, guardedxrpc.ErrOutcomeUnknown)
		_, err = s.Client(open()).Resume(t.Context(), r.Batch)
		require.ErrorIs(t, err, guardedxrpc.ErrOutcomeUnknown)
		require.Empty(t, s.Received())

		require.NoError(t, open().Resolve(t.Context(), r.Batch, "owner", "it is not in the chat", ledgerfile.Failed))
		_, err = s.Client(open()).Resume(t.Context(), r.Batch)
		require.NoError(t, err)
		assert.Equal(t, ledgertest.MessageTexts(1), s.Received())
	})
}

func TestACopyKnowsWhatWasSent(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, from ledgertest.Opener) {
		ledgertest.Each(t, func(t *testing.T, to ledgertest.Opener) {
			s, src := ledgertest.NewStory(t), from()
			s.PDS.Inject(sendMessage, mockpds.Pass(), mockpds.RateLimited(time.Hour))
			r, err := s.Client(src).Send(t.Context(), s.Messages(3)...)
			require.Error(t, err)
			_, err = ledgerfile.Copy(t.Context(), to(), src)
			require.NoError(t, err)

			_, err = s.Client(to()).Resume(t.Context(), r.Batch)
			require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
			require.NoError(t, to().Approve(t.Context(), r.Batch, "owner"))
			_, err = s.Client(to()).Resume(t.Context(), r.Batch)
			require.NoError(t, err)
			assert.Equal(t, ledgertest.MessageTexts(3), s.Received())
			assert.Equal(t, slices.Repeat([]ledgerfile.State{ledgerfile.Sent}, 3), ledgertest.States(t, to(), r.Batch))
		})
	})
}

func TestRefusedDraftsAddOnlySoMuchInADay(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		s, l := ledgertest.NewStory(t), ledgertest.Open(t, location)
		refuse := func(n int) (isRecorded bool) {
			before, err := l.Version(t.Context())
			require.NoError(t, err)
			require.ErrorIs(t, s.Post(t, l, fmt.Sprint(n, strings.Repeat(" too long", 100_000))), guardedxrpc.ErrRefused)
			after, err := l.Version(t.Context())
			require.NoError(t, err)
			return after > before
		}
		assert.True(t, refuse(0))
		for n := range 5 {
			refuse(1 + n)
		}
		assert.Less(t, len(strings.Join(ledgertest.Rows(t, l), "")), ledger.RefusedQuota)
		require.NoError(t, s.Post(t, l, "What passes still goes."))

		l.SetClock(func() time.Time { return time.Now().Add(25 * time.Hour) })
		assert.True(t, refuse(9))
	})
}
