package guardedxrpc_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestResendOfAReplyIsNotSentIfTheFirstCannotBeLookedFor(t *testing.T) {
	w := newWorld(t)
	answer := batchctx.Reply(w.reader.Post("Why Go?").URI, "It is small.")
	first, err := w.client().Send(w.ctx, answer)
	require.NoError(t, err)
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == getRecord && r.Query.Get("rkey") == first.Items[0].URI.RecordKey().String() {
			return mockpds.Fail(503, "UpstreamFailure")
		}
		return mockpds.Pass()
	})

	_, err = w.client().Send(w.ctx, answer)
	require.Equal(t, []string{"It is small."}, w.texts())
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
}

func TestResendOfPartOfAnUnknownRequestSendsNothing(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.AutoSeal(), guardedxrpc.WithRetries(0, 0))
	w.pds.Inject(applyWrites, mockpds.Drop())
	receipt, err := client.Send(w.ctx, batchctx.Post("One."), batchctx.Post("Two."))
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)

	_, err = create(w.ctx, client, w.agent.DID, post("One."))
	require.Empty(t, w.texts())
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "resume batch "+receipt.Batch)

	_, err = client.Resume(w.ctx, receipt.Batch)
	require.NoError(t, err)
	require.Equal(t, []string{"One.", "Two."}, w.texts())
}

func TestResendOfManyPostsWaitsOnlyForTheLookupOfTheFirst(t *testing.T) {
	// unknownPosts sends two posts under a fault. From then on the second cannot be looked up.
	unknownPosts := func(w *world, fault mockpds.Fault) (*guardedxrpc.Client, string) {
		client := w.client(guardedxrpc.WithRetries(0, 0))
		w.pds.Inject(applyWrites, fault)
		w.pds.Inject(getRecord, mockpds.Fail(503, "UpstreamFailure"))
		receipt, err := client.Send(w.ctx, batchctx.Post("One."), batchctx.Post("Two."))
		requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
		lookups := 0
		w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
			if r.Method == getRecord {
				if lookups++; lookups%2 == 0 {
					return mockpds.Fail(503, "UpstreamFailure")
				}
			}
			return mockpds.Pass()
		})
		return client, receipt.Batch
	}

	w := newWorld(t)
	client, batch := unknownPosts(w, mockpds.Drop())
	_, err := client.Resume(w.ctx, batch)
	require.NoError(t, err)
	require.Equal(t, []string{"One.", "Two."}, w.texts())

	w = newWorld(t)
	client, batch = unknownPosts(w, mockpds.LoseResponse())
	w.agent.Delete(w.agent.Posts()[0])
	_, err = client.Resume(w.ctx, batch)
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, []string{"Two."}, w.texts(), "the PDS turns down the repeat, since one of its posts is there")
}
