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
	c.isResume = batch != ""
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
	recorded, err := m.clients[client].ledger.Receipt(context.Background(), r.Batch) // Expiry goes by its clock.
	require.NoError(m.t, err)
	for i, it := range r.Items {
		if got := m.item(r.Batch, it); it.State == ledgerfile.Sent {
			m.succeeded(c, r.Batch, got)
		} else if it.State == ledgerfile.Unknown {
			m.failed(r.Batch, got.name, true)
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
			if parent, _ = m.write(client, j.batch, m.request(client, d, name, root, parent)); parent == nil {
				break
			} else if root == nil {
				root = parent
			}
		}
	}
}

// A request is the input of one indigo call.
type request struct {
	kind       batchctx.Kind
	name, rkey string
	record     lexutil.CBOR // nil for a message
}

func (m *model) request(client int, d deed, name string, root, parent *atproto.RepoStrongRef) request {
	r := request{kind: d.kind, name: name}
	switch d.kind {
	case batchctx.KindLike:
		r.record = m.like(d)
	case batchctx.KindPost, batchctx.KindReply:
		p := &bsky.FeedPost{Text: name, CreatedAt: m.now(client).UTC().Format(syntax.AtprotoDatetimeLayout)}
		if r.record = p; parent != nil {
			r.kind, p.Reply = batchctx.KindReply, &bsky.FeedPost_ReplyRef{Root: root, Parent: parent}
		}
	}
	return r
}

// perform makes an indigo call. It changes nothing in m, so calls may run at once.
func (m *model) perform(ctx context.Context, client int, r request) (entry, error) {
	got := entry{name: r.name}
	got.Kind = r.kind
	if r.kind == batchctx.KindMessage {
		in := &chat.ConvoSendMessage_Input{ConvoId: m.convo, Message: &chat.ConvoDefs_MessageInput{Text: r.name}}
		out, err := chat.ConvoSendMessage(ctx, m.clients[client].chat, in)
		if err == nil {
			got.id = out.Id
		}
		return got, err
	}
	in := &atproto.RepoCreateRecord_Input{Repo: m.agent.DID.String(), Collection: posts, Record: &lexutil.LexiconTypeDecoder{Val: r.record}}
	if r.kind == batchctx.KindLike {
		in.Collection = likes
	}
	if r.rkey != "" {
		in.Rkey = &r.rkey
	}
	out, err := atproto.RepoCreateRecord(ctx, m.clients[client].repo, in)
	if err == nil {
		got.id, got.CID = out.Uri, out.Cid
	}
	return got, err
}

// write makes one indigo call, whose result must agree with the ledger. It
// returns the record if the call succeeded.
func (m *model) write(client int, batch *batchctx.Batch, r request) (ref *atproto.RepoStrongRef, unknown bool) {
	name := r.name
	var got entry
	var err error
	c := m.call(client, batch.ID(), []string{name}, func(ctx context.Context) {
		if batch != nil {
			ctx = batchctx.NewContext(ctx, batch)
		}
		got, err = m.perform(ctx, client, r)
	})
	m.t.Logf("%q under batch %q and rkey %q: %s, error: %v", name, batch.ID(), r.rkey, got.id, err)

	has := func(state ledgerfile.State) bool {
		return slices.ContainsFunc(m.ledger(), func(it entry) bool {
			return it.name == name && it.State == state && (it.id == got.id || it.id == "") && (batch == nil || it.batch == batch.ID())
		})
	}
	switch unknown = errors.Is(err, guardedxrpc.ErrOutcomeUnknown); {
	case err == nil:
		m.succeeded(c, batch.ID(), got)
		m.requireKey(r, got)
		require.True(m.t, c.ledgerLost || has(ledgerfile.Sent), "the call succeeded, and the ledger does not say sent")
		return &atproto.RepoStrongRef{Uri: got.id, Cid: got.CID}, false
	case unknown:
		require.False(m.t, notSent(err), "the error says both unknown and not sent")
		require.True(m.t, c.overlapped || has(ledgerfile.Unknown), "the error says unknown, and the ledger does not")
	case notSent(err):
		// A follower of a thread that took another course matches no item.
		mismatch := strings.Contains(err.Error(), "matches no item")
		require.True(m.t, c.ledgerLost || mismatch || batch == nil || !has(ledgerfile.Unknown), "the error says not sent, and the ledger says unknown")
	case errors.Is(err, context.Canceled):
		require.ErrorContains(m.t, err, "refreshSession", "only an atclient's own refresh may fail so")
	default:
		require.Equal(m.t, 4, status(err)/100, "the error is neither the guard's nor a 4xx")
	}
	m.failed(batch.ID(), name, unknown)
	return nil, unknown
}

func notSent(err error) bool {
	return errors.Is(err, guardedxrpc.ErrRefused) || errors.Is(err, guardedxrpc.ErrUnavailable)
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
