package modeltest_test

import (
	"context"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// TestOutbox plays an agent that says the same few things again and again, as
// through the gateway under approval, while the owner decides and deletes and a
// customer writes. The agent is told that something is stored only if that is
// true and nothing has overtaken it, and nothing is said twice in a row.
func TestOutbox(t *testing.T) {
	useFixedSeed(t)
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			o := newOutbox(t)
			defer o.pds.Close()
			defer o.ledger.Close()
			t.Repeat(map[string]func(*rapid.T){
				"":                func(*rapid.T) { time.Sleep(time.Second) },
				"post":            o.post,
				"post again":      o.post,
				"message":         o.message,
				"approve":         o.approve,
				"approve again":   o.approve,
				"delete":          o.delete,
				"customer writes": func(*rapid.T) { o.reader.Message(o.agent, "And now?") },
			})
		})
	})
}

type outbox struct {
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	ledger        *ledgerfile.Ledger
	client        *xrpc.Client
	convo         string
	lastPost      *bsky.FeedPost
	hasDeleted    bool
}

func newOutbox(*rapid.T) *outbox {
	o := &outbox{pds: mockpds.NewServer(), ledger: ledgerfile.Memory()}
	o.agent, o.reader = o.pds.Account("agent.test"), o.pds.Account("reader.test")
	o.convo = o.agent.Convo(o.reader)
	o.client = guardedxrpc.Wrap(o.agent.Client(), guardedxrpc.WithLedger(o.ledger),
		guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent(), guardedxrpc.RequireApproval())
	return o
}

func (o *outbox) post(t *rapid.T) {
	isResent := o.lastPost != nil && rapid.IntRange(0, 3).Draw(t, "same bytes (3)") == 3
	if !isResent {
		text := rapid.SampledFrom([]string{"We are open.", "We are closed."}).Draw(t, "text")
		o.lastPost = &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}
	}
	out, err := atproto.RepoCreateRecord(context.Background(), o.client, &atproto.RepoCreateRecord_Input{
		Repo: o.agent.DID.String(), Collection: posts, Record: &lexutil.LexiconTypeDecoder{Val: o.lastPost},
	})
	if err != nil {
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		return
	}
	stored := o.agent.Posts() // by rkey, which is the order of drafting
	i := slices.IndexFunc(stored, func(r mockpds.Record) bool { return r.URI == out.Uri && r.CID == out.Cid })
	require.GreaterOrEqual(t, i, 0, "the agent was given a record that is not there")
	require.True(t, isResent || i == len(stored)-1, "the agent was given a post that a later one has overtaken")
}

func (o *outbox) message(t *rapid.T) {
	dms := *o.client
	dms.Headers = map[string]string{"Atproto-Proxy": "did:web:api.bsky.chat#bsky_chat"}
	text := rapid.SampledFrom([]string{"Yes.", "No."}).Draw(t, "text")
	out, err := chat.ConvoSendMessage(context.Background(), &dms, &chat.ConvoSendMessage_Input{ConvoId: o.convo, Message: &chat.ConvoDefs_MessageInput{Text: text}})
	if err != nil {
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		return
	}
	messages := o.pds.Messages(o.convo)
	require.Equal(t, messages[len(messages)-1].ID, out.Id, "the agent was given a message that a later one has overtaken")
}

// approve sends all that waits, in the order of drafting.
func (o *outbox) approve(t *rapid.T) {
	ctx := context.Background()
	pending, err := o.ledger.Pending(ctx)
	require.NoError(t, err)
	for _, r := range pending {
		require.NoError(t, o.ledger.Approve(ctx, r.Batch, "owner"))
	}
	_, err = guardedxrpc.ResumeAll(ctx, o.client)
	require.NoError(t, err, "the owner was asked about what could not be sent")

	stored := o.agent.Posts()
	for i := 1; i < len(stored) && !o.hasDeleted; i++ {
		require.NotEqual(t, stored[i-1].Text(), stored[i].Text())
	}
	messages := o.pds.Messages(o.convo)
	for i := 1; i < len(messages); i++ {
		require.True(t, messages[i].Text == "And now?" || messages[i-1].Text != messages[i].Text, "a message went twice")
	}
}

// delete deletes the latest post as the owner would in the app, round the ledger.
func (o *outbox) delete(t *rapid.T) {
	stored := o.agent.Posts()
	if len(stored) == 0 {
		return
	}
	in := &atproto.RepoDeleteRecord_Input{Repo: o.agent.DID.String(), Collection: posts, Rkey: path.Base(stored[len(stored)-1].URI)}
	_, err := atproto.RepoDeleteRecord(context.Background(), o.agent.Client(), in)
	require.NoError(t, err)
	o.hasDeleted = true
}
