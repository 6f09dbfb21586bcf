package guards_test

import (
	"context"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// notYet requires that items are recorded and not sent, and returns the function
// that resumes them from another client.
func (w *world) notYet(ctx context.Context, items ...batchctx.Item) (resume func() error) {
	w.Helper()
	before := w.stored()
	r, err := w.client.Send(ctx, items...)
	require.ErrorIs(w, err, guardedxrpc.ErrUnavailable)
	require.ErrorIs(w, err, batchctx.ErrNotYet)
	require.Equal(w, len(items), r.Count(ledgerfile.Ready))
	require.Equal(w, before, w.stored())
	return func() error { _, err := w.newClient().Resume(w.Context(), r.Batch); return err }
}

type links struct {
	Subject batchctx.Ref `json:"subject"`
	Reply   struct {
		Root   batchctx.Ref `json:"root"`
		Parent batchctx.Ref `json:"parent"`
	} `json:"reply"`
	Embed struct {
		Record batchctx.Ref `json:"record"`
	} `json:"embed"`
}

func (w *world) linksOf(r mockpds.Record) (l links) {
	require.NoError(w, json.Unmarshal(r.Value, &l))
	return l
}

func (w *world) pointsAt(want mockpds.Record, got batchctx.Ref) {
	w.Helper()
	assert.Equal(w, []string{want.URI, want.CID}, []string{got.URI.String(), got.CID})
}

func TestResumeCompletesWhatWasSealedBeforeItsTargetCouldBeSeen(t *testing.T) {
	inBubble(t, func(w *world) {
		w.reader.HostElsewhere()
		root := w.agent.Post("Ask me anything.")
		catchUp, began := w.pds.LagIndex(), time.Now()
		target := w.reader.Reply(root, "Why?")
		items := append(batchctx.Thread(target.URI, "Because,", "you see."), batchctx.Post("A good one.").WithQuote(target.URI), batchctx.Repost(target.URI))

		resume := w.notYet(w.Context(), items...)
		assert.Equal(w, 2*time.Second, time.Since(began))
		require.ErrorIs(w, resume(), batchctx.ErrNotYet)
		catchUp()
		require.NoError(w, resume())
		require.NoError(w, resume())

		mine, reposted := w.agent.Posts()[1:], w.agent.Records(reposts)
		require.Len(w, mine, 3)
		require.Len(w, reposted, 1)
		w.pointsAt(target, w.linksOf(mine[0]).Reply.Parent)
		w.pointsAt(root, w.linksOf(mine[0]).Reply.Root)
		w.pointsAt(mine[0], w.linksOf(mine[1]).Reply.Parent)
		w.pointsAt(root, w.linksOf(mine[1]).Reply.Root)
		w.pointsAt(target, w.linksOf(mine[2]).Embed.Record)
		w.pointsAt(target, w.linksOf(reposted[0]).Subject)
	})
}

func TestAnAnswerWithinASecondOfItsTargetGoes(t *testing.T) {
	inBubble(t, func(w *world) {
		target := w.replyToAgent("Why?")
		time.AfterFunc(800*time.Millisecond, w.pds.Lag(target.URI))
		w.sends(batchctx.Reply(target.URI, "Because."), batchctx.Repost(target.URI))
		assert.Equal(w, 1, w.coverage(reach).Measured)
	})
}

func TestTheWaitForTheIndexHonoursTheContext(t *testing.T) {
	inBubble(t, func(w *world) {
		target := w.reader.Post("Why?")
		w.pds.Lag(target.URI)

		soon, cancel := context.WithTimeout(w.Context(), 600*time.Millisecond)
		defer cancel()
		w.notYet(soon, batchctx.Reply(target.URI, "Because."))
		require.NoError(w, soon.Err())

		cancelled, cancel := context.WithCancel(w.Context())
		time.AfterFunc(100*time.Millisecond, cancel)
		began := time.Now()
		_, err := w.client.Send(cancelled, batchctx.Reply(target.URI, "Why not?"))
		require.ErrorIs(w, err, guardedxrpc.ErrUnavailable)
		assert.Equal(w, 100*time.Millisecond, time.Since(began))
	})
}

func TestAPostThatIsGoneEndsAsRefused(t *testing.T) {
	const gone = "does not exist or was deleted"
	deleted := func(w *world) batchctx.Item {
		target := w.reader.Post("Oops.")
		w.reader.Delete(target)
		return batchctx.Reply(target.URI, "Hi.")
	}
	t.Run("at once, if its PDS says so", func(t *testing.T) {
		inBubble(t, func(w *world) {
			began := time.Now()
			assert.Contains(w, w.refuses(wellFormed, deleted(w)).Message, gone)
			assert.Zero(w, time.Since(began))
		})
	})
	t.Run("by its age", func(t *testing.T) {
		inBubble(t, func(w *world) {
			w.reader.HostElsewhere()
			item := deleted(w)
			w.wait(14 * time.Minute)
			w.notYet(w.Context(), item)
			w.wait(2 * time.Minute)
			assert.Contains(w, w.refuses(wellFormed, item).Message, gone)
		})
	})
	t.Run("by the age of its batch", func(t *testing.T) {
		inBubble(t, func(w *world) {
			w.reader.HostElsewhere()
			resume := w.notYet(w.Context(), batchctx.Reply("at://"+w.reader.DID.String()+"/"+posts+"/invented", "Hi."))
			w.wait(16 * time.Minute)
			assert.Contains(w, w.refusal(wellFormed, resume).Message, gone)
		})
	})
	t.Run("never, while its PDS has it", func(t *testing.T) {
		inBubble(t, func(w *world) {
			target := w.reader.Post("Still here.")
			resume := w.sealed(batchctx.Reply(target.URI, "Hi."))
			catchUp := w.pds.Lag(target.URI)
			w.wait(30 * time.Minute)
			require.ErrorIs(w, resume(), batchctx.ErrNotYet)
			catchUp()
			require.NoError(w, resume())
		})
	})
}
