package guardedxrpc_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// Resume makes its request while the thread is unknown, and someone else may
// record what became of it before that request is decided.
func TestAThreadStaysLinkedWhateverBecomesOfItDuringResume(t *testing.T) {
	for name, tc := range map[string]struct {
		first    mockpds.Fault
		resolved ledgerfile.State // "" if nobody resolves it
	}{
		"it stays unknown":   {mockpds.Drop(), ""},
		"it turns to failed": {mockpds.Drop(), ledgerfile.Failed},
		"it turns to sent":   {mockpds.LoseResponse(), ledgerfile.Sent},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := w.client(noRetries)
			w.pds.Inject(applyWrites, tc.first)
			w.pds.Inject(getRecord, mockpds.Drop())
			r, err := c.Send(w.ctx, batchctx.Thread("", "One.", "Two.", "Three.")...)
			requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)

			w.pass(time.Minute)
			w.pds.InjectFunc(func(req mockpds.Request) mockpds.Fault {
				if req.Method == getRecord && tc.resolved != "" {
					w.pds.InjectFunc(nil)
					assert.NoError(t, w.ledger.Resolve(w.ctx, r.Batch, "owner", "looked", tc.resolved))
				}
				return mockpds.Pass()
			})
			_, err = c.Resume(w.ctx, r.Batch)
			require.NoError(t, err)

			require.Equal(t, []string{"One.", "Two.", "Three."}, w.texts())
			stored := w.agent.Posts()
			for i, record := range stored[1:] {
				var post bsky.FeedPost
				require.NoError(t, json.Unmarshal(record.Value, &post))
				assert.Equal(t, &bsky.FeedPost_ReplyRef{Root: strong(stored[0]), Parent: strong(stored[i])}, post.Reply)
			}
		})
	}
}
