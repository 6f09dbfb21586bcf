package guardedxrpc_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	createRecord = "com.atproto.repo.createRecord"
	putRecord    = "com.atproto.repo.putRecord"
	deleteRecord = "com.atproto.repo.deleteRecord"
	applyWrites  = "com.atproto.repo.applyWrites"
	getRecord    = "com.atproto.repo.getRecord"
	sendMessage  = "chat.bsky.convo.sendMessage"
	sendMessages = "chat.bsky.convo.sendMessageBatch"
)

// A world is an agent and a reader on the mock, and a ledger whose clock can be
// put forward.
type world struct {
	*testing.T
	ctx           context.Context
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	ledger        *ledgerfile.Ledger
	ahead         atomic.Int64
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, ctx: t.Context(), pds: mockpds.New(t), ledger: ledgerfile.Memory()}
	w.agent, w.reader = w.pds.Account("agent.test"), w.pds.Account("reader.test")
	w.ledger.SetClock(func() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())) })
	return w
}

// mayRepeat is for a test of what happens to equal writes when no guard stops them.
var mayRepeat = guardedxrpc.WithoutGuard("repeat", "the same words are meant")

func (w *world) pass(d time.Duration) { w.ahead.Add(int64(d)) }

// client returns a newly built client, which shares only the ledger.
func (w *world) client(opts ...guardedxrpc.Option) *guardedxrpc.Client {
	c := w.agent.Client()
	return guardedxrpc.New(c, append([]guardedxrpc.Option{guardedxrpc.WithLedger(w.ledger), guardedxrpc.WithRetries(3, time.Millisecond)}, opts...)...)
}

func (w *world) seal(c *guardedxrpc.Client, items ...batchctx.Item) (context.Context, string) {
	w.Helper()
	batch, err := c.Seal(w.ctx, items...)
	require.NoError(w, err)
	return batchctx.NewContext(w.ctx, batch), batch.ID()
}

func (w *world) states(batchID string) (states []ledgerfile.State) {
	w.Helper()
	r, err := w.ledger.Receipt(w.ctx, batchID)
	require.NoError(w, err)
	return statesOf(r)
}

func statesOf(r ledgerfile.Receipt) (states []ledgerfile.State) {
	for _, it := range r.Items {
		states = append(states, it.State)
	}
	return states
}

func each(states ...ledgerfile.State) []ledgerfile.State { return states }

// texts returns the text of each post that the agent has stored.
func (w *world) texts() (texts []string) {
	for _, p := range w.agent.Posts() {
		texts = append(texts, p.Text())
	}
	return texts
}

func (w *world) count(method string) (n int) {
	for _, r := range w.pds.Requests() {
		if r.Method == method {
			n++
		}
	}
	return n
}

func (w *world) dm(ctx context.Context, c *guardedxrpc.Client, convo, text string) (*chat.ConvoDefs_MessageView, error) {
	return chat.ConvoSendMessage(ctx, viaChat(c), &chat.ConvoSendMessage_Input{ConvoId: convo, Message: &chat.ConvoDefs_MessageInput{Text: text}})
}

func viaChat(c *guardedxrpc.Client) *xrpc.Client {
	copied := *c.Client
	copied.Headers = map[string]string{"Atproto-Proxy": "did:web:api.bsky.chat#bsky_chat"}
	return &copied
}

func strong(r mockpds.Record) *atproto.RepoStrongRef {
	return &atproto.RepoStrongRef{Uri: r.URI, Cid: r.CID}
}

func times(n int, f mockpds.Fault) (faults []mockpds.Fault) {
	for range n {
		faults = append(faults, f)
	}
	return faults
}

// requireOnly asserts that err is want, and none of the package's other errors.
func requireOnly(t require.TestingT, err, want error) {
	for _, sentinel := range []error{guardedxrpc.ErrRefused, guardedxrpc.ErrUnavailable, guardedxrpc.ErrOutcomeUnknown, guardedxrpc.ErrNotGuarded} {
		require.Equal(t, errors.Is(want, sentinel), errors.Is(err, sentinel), "is %q: %v", sentinel, err)
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
