package ledgerfile_test

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// ask seals items with a client that requires approval.
func (d *desk) ask(items ...batchctx.Item) (batch string) {
	d.Helper()
	d.configure(guardedxrpc.RequireApproval())
	return d.send(guardedxrpc.ErrAwaitingApproval, items...).Batch
}

func TestApprovalItemByItem(t *testing.T) {
	d := newDesk(t)
	asked := d.now()
	batch := d.ask(batchctx.Post("one"), batchctx.Post("two"), batchctx.Post("three"))
	require.ErrorIs(t, d.resume(batch), guardedxrpc.ErrAwaitingApproval)
	assert.Empty(t, d.posted())

	pending, err := d.owner.Pending(t.Context())
	require.NoError(t, err)
	require.Len(t, pending, 1)
	assert.Equal(t, asked, pending[0].Sealed)
	assert.Equal(t, "two", pending[0].Items[1].Text)

	d.wait(time.Minute)
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner", 1))
	require.NoError(t, d.owner.Reject(t.Context(), batch, "editor", "off topic", 2))
	require.ErrorIs(t, d.resume(batch), guardedxrpc.ErrAwaitingApproval)
	d.requireStates(batch, ledgerfile.AwaitingApproval, ledgerfile.Sent, ledgerfile.Rejected)
	assert.Equal(t, []string{"two"}, d.posted())

	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
	require.NoError(t, d.resume(batch))
	assert.ElementsMatch(t, []string{"one", "two"}, d.posted())

	rejected := d.receipt(batch).Items[2]
	assert.Equal(t, "editor", rejected.DecidedBy)
	assert.Equal(t, d.now(), rejected.DecidedAt)
	assert.Contains(t, rejected.Reason, "off topic")
	pending, err = d.owner.Pending(t.Context())
	require.NoError(t, err)
	assert.Empty(t, pending)
}

func TestApprovalBindsTheContent(t *testing.T) {
	d := newDesk(t, guardedxrpc.RequireApproval())
	batch, err := d.client.Seal(t.Context(), batchctx.Post("Approved words."))
	require.NotNil(t, batch, err)
	create := func(post bsky.FeedPost) error {
		post.CreatedAt = "2026-01-02T03:00:00Z"
		_, err := atproto.RepoCreateRecord(batchctx.NewContext(t.Context(), batch), d.client, &atproto.RepoCreateRecord_Input{
			Repo: d.agent.DID.String(), Collection: "app.bsky.feed.post", Record: &lexutil.LexiconTypeDecoder{Val: &post},
		})
		return err
	}
	require.ErrorIs(t, create(bsky.FeedPost{Text: "Approved words."}), guardedxrpc.ErrAwaitingApproval)
	require.NoError(t, d.owner.Approve(t.Context(), batch.ID(), "owner"))

	card := &bsky.FeedPost_Embed{EmbedExternal: &bsky.EmbedExternal{External: &bsky.EmbedExternal_External{Uri: "https://a.test"}}}
	require.ErrorIs(t, create(bsky.FeedPost{Text: "Approved words!"}), guardedxrpc.ErrRefused)
	require.ErrorIs(t, create(bsky.FeedPost{Text: "Approved words.", Embed: card}), guardedxrpc.ErrRefused)
	assert.Empty(t, d.posted())

	require.NoError(t, create(bsky.FeedPost{Text: "Approved words."}))
	assert.Equal(t, []string{"Approved words."}, d.posted())
}

func TestAClientWithoutTheOptionStillWaits(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Post("Hello."))
	d.configure()
	require.ErrorIs(t, d.resume(batch), guardedxrpc.ErrAwaitingApproval)
	assert.Empty(t, d.posted())
}

func TestARejectedShortReplyExcusesNothing(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(d.replies(239, 269, 291, 40)...)
	require.NoError(t, d.owner.Reject(t.Context(), batch, "owner", "too curt", 3))
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
	require.ErrorContains(t, d.resume(batch), "length spread")
	d.requireStates(batch, ledgerfile.Refused, ledgerfile.Refused, ledgerfile.Refused, ledgerfile.Rejected)
	assert.Empty(t, d.posted())
}

func TestApprovalExcusesNoGuard(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(d.reply("Hello."))
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
	require.NoError(t, d.owner.MarkBot(t.Context(), d.reader.DID, "found out later"))
	require.ErrorContains(t, d.resume(batch), "known bot")
	assert.Empty(t, d.posted())
}

func TestRejectingAPostRejectsTheRestOfItsThread(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Thread("", "head", "middle", "tail")...)
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
	require.NoError(t, d.owner.Reject(t.Context(), batch, "owner", "on second thoughts", 1))
	require.NoError(t, d.resume(batch))
	d.requireStates(batch, ledgerfile.Sent, ledgerfile.Rejected, ledgerfile.Rejected)
	assert.Equal(t, []string{"head"}, d.posted())
}

func TestATailIsNotSentBeforeItsHeadIsApproved(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Thread("", "head", "tail")...)
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner", 1))
	require.Error(t, d.resume(batch))
	assert.Empty(t, d.posted())
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
	require.NoError(t, d.resume(batch))
	assert.Equal(t, []string{"head", "tail"}, d.posted())
}

func TestExpiryCountsFromApproval(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Post("stale"), batchctx.Post("fresh"))
	d.wait(72 * time.Hour)
	d.requireStates(batch, ledgerfile.AwaitingApproval, ledgerfile.AwaitingApproval)
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner", 0))
	d.wait(2 * time.Minute)
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner", 1))
	d.wait(59 * time.Minute)
	require.Error(t, d.resume(batch))
	d.requireStates(batch, ledgerfile.Expired, ledgerfile.Sent)
	assert.Equal(t, []string{"fresh"}, d.posted())
}

func TestABadDecisionChangesNothing(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	sent := d.send(nil, batchctx.Post("Gone already.")).Batch
	refused := d.send(guardedxrpc.ErrRefused, d.replies(239, 269, 291)...).Batch
	batch := d.ask(batchctx.Post("one"), batchctx.Post("two"))
	require.NoError(t, d.owner.Reject(ctx, batch, "owner", "no", 1))

	for want, err := range map[string]error{
		"who approves must not be blank":           d.owner.Approve(ctx, batch, " "),
		"reason for a rejection must not be blank": d.owner.Reject(ctx, batch, "owner", ""),
		"no such batch":                            d.owner.Approve(ctx, "3aaaaaaaaaaaa", "owner"),
		"there is no item 3":                       d.owner.Approve(ctx, batch, "owner", 0, 2),
		"index -1":                                 d.owner.Approve(ctx, batch, "owner", -1),
		"is rejected":                              d.owner.Approve(ctx, batch, "owner", 0, 1),
		"is refused":                               d.owner.Approve(ctx, refused, "owner", 0),
		"is sent":                                  d.owner.Reject(ctx, sent, "owner", "too late", 0),
		"has no item that is":                      d.owner.Approve(ctx, sent, "owner"),
	} {
		assert.ErrorContains(t, err, want)
	}
	d.requireStates(batch, ledgerfile.AwaitingApproval, ledgerfile.Rejected)
}

func TestWaitSeesAnotherProcessDecide(t *testing.T) {
	if path := os.Getenv("TEST_APPROVE_LEDGER"); path != "" {
		l, err := ledgerfile.Open(path)
		require.NoError(t, err)
		defer l.Close()
		require.NoError(t, l.Approve(t.Context(), os.Getenv("TEST_APPROVE_BATCH"), "another process"))
		return
	}
	d := newDesk(t)
	d.agents.SetClock(nil)
	batch := d.ask(batchctx.Post("Hello."))
	owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), "TEST_APPROVE_LEDGER="+d.path, "TEST_APPROVE_BATCH="+batch)
	require.NoError(t, owner.Start())

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r, err := d.agents.Wait(ctx, batch)
	require.NoError(t, owner.Wait())
	require.NoError(t, err)
	assert.Equal(t, "another process", r.Items[0].DecidedBy)
	require.NoError(t, d.resume(batch))
	assert.Equal(t, []string{"Hello."}, d.posted())
}

func TestWaitEndsWithItsContext(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Post("one"), batchctx.Post("two"))
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner", 0))

	// Wait reads the clock before it reads the batch, and again afterwards.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reads := 0
	d.agents.SetClock(func() time.Time {
		if reads++; reads > 1 {
			cancel()
		}
		return d.now()
	})
	r, err := d.agents.Wait(ctx, batch)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, r.Count(ledgerfile.AwaitingApproval))

	_, err = d.agents.Wait(t.Context(), "3aaaaaaaaaaaa")
	assert.ErrorIs(t, err, ledgerfile.ErrNoBatch)
}
