package modeltest_test

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// deliver makes a call of Send or Resume, whose error must agree with its receipt.
func (m *model) deliver(client int, batch string, names []string, send func(context.Context, lexutil.LexClient) (ledgerfile.Receipt, error)) {
	var r ledgerfile.Receipt
	var err error
	c := m.call(client, batch, names, func(ctx context.Context) { r, err = send(ctx, m.clients[client].repo) })
	m.t.Logf("%q: %v\nerror: %v", names, r, err)

	sent := r.Count(ledgerfile.Sent)
	require.Equal(m.t, sent > 0 && sent+r.Count(ledgerfile.Rejected) == len(r.Items), err == nil, "the error disagrees with the receipt")
	if unknown := r.Count(ledgerfile.Unknown) > 0; unknown || !c.overlapped && !c.ledgerLost {
		require.Equal(m.t, unknown, errors.Is(err, guardedxrpc.ErrOutcomeUnknown), "ErrOutcomeUnknown disagrees with the receipt")
	}
	if r.Batch == "" {
		require.Zero(m.t, c.writes, "a write left with no batch")
		return
	}
	recorded, err := m.owner.Receipt(context.Background(), r.Batch)
	require.NoError(m.t, err)
	for i, it := range r.Items {
		if it.State == ledgerfile.Sent {
			m.requireStored(m.item(r.Batch, it))
		}
		if !c.ledgerLost {
			require.Equal(m.t, recorded.Items[i].State, it.State, "the receipt disagrees with the ledger")
		}
	}
}

// byIndigo does a job with one indigo call for each write.
func (m *model) byIndigo(client int, j job) {
	for _, d := range j.deeds {
		root, parent := d.target, d.target
		for _, name := range d.names {
			p := post(name)
			if parent != nil {
				p.Reply = &bsky.FeedPost_ReplyRef{Root: root, Parent: parent}
			}
			if parent = m.write(client, j.batch, d, name, p); parent == nil {
				break
			} else if root == nil {
				root = parent
			}
		}
	}
}

// write makes one indigo call, whose result must agree with the ledger.
func (m *model) write(client int, batch *batchctx.Batch, d deed, name string, record lexutil.CBOR) *atproto.RepoStrongRef {
	got := entry{name: name}
	var err error
	c := m.call(client, batch.ID(), []string{name}, func(ctx context.Context) {
		if batch != nil {
			ctx = batchctx.NewContext(ctx, batch)
		}
		if d.kind == batchctx.KindMessage {
			var out *chat.ConvoDefs_MessageView
			in := &chat.ConvoSendMessage_Input{ConvoId: m.convo, Message: &chat.ConvoDefs_MessageInput{Text: name}}
			if out, err = chat.ConvoSendMessage(ctx, m.clients[client].chat, in); err == nil {
				got.id = out.Id
			}
			return
		}
		if d.kind == batchctx.KindLike {
			record = m.like(d)
		}
		var out *atproto.RepoCreateRecord_Output
		if out, err = create(ctx, m.clients[client].repo, m.agent.DID, record); err == nil {
			got.id, got.CID = out.Uri, out.Cid
		}
	})
	m.t.Logf("%q under batch %q: %s, error: %v", name, batch.ID(), got.id, err)

	has := func(state ledgerfile.State) bool {
		return slices.ContainsFunc(m.ledger(), func(it entry) bool {
			return it.name == name && it.State == state && it.id == got.id && (batch == nil || it.batch == batch.ID())
		})
	}
	switch notSent := errors.Is(err, guardedxrpc.ErrRefused) || errors.Is(err, guardedxrpc.ErrUnavailable); {
	case err == nil:
		m.requireStored(got)
		require.True(m.t, c.ledgerLost || has(ledgerfile.Sent), "the call succeeded, and the ledger does not say sent")
		return &atproto.RepoStrongRef{Uri: got.id, Cid: got.CID}
	case errors.Is(err, guardedxrpc.ErrOutcomeUnknown):
		require.False(m.t, notSent, "the error says both unknown and not sent")
		require.True(m.t, c.overlapped || has(ledgerfile.Unknown), "the error says unknown, and the ledger does not")
	case notSent:
		// A follower of a thread that took another course matches no item.
		mismatch := strings.Contains(err.Error(), "matches no item")
		require.True(m.t, c.ledgerLost || mismatch || batch == nil || !has(ledgerfile.Unknown), "the error says not sent, and the ledger says unknown")
	case errors.Is(err, context.Canceled):
		require.ErrorContains(m.t, err, "refreshSession", "only an atclient's own refresh may fail so")
	default:
		require.Equal(m.t, 4, status(err)/100, "the error is neither the guard's nor a 4xx")
	}
	return nil
}

func status(err error) int {
	if e, ok := errors.AsType[*xrpc.Error](err); ok {
		return e.StatusCode
	}
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		return e.StatusCode
	}
	return 0
}

func post(text string) *bsky.FeedPost {
	return &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}
}

func create(ctx context.Context, c lexutil.LexClient, repo syntax.DID, record lexutil.CBOR) (*atproto.RepoCreateRecord_Output, error) {
	collection := "app.bsky.feed.post"
	if _, ok := record.(*bsky.FeedLike); ok {
		collection = likes
	}
	return atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{
		Repo: repo.String(), Collection: collection, Record: &lexutil.LexiconTypeDecoder{Val: record},
	})
}
