package guardedxrpc_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (w *world) policyFile(content string) guardedxrpc.Option {
	path := filepath.Join(w.TempDir(), "policy.toml")
	require.NoError(w, os.WriteFile(path, []byte(content), 0o600))
	return guardedxrpc.WithPolicyFile(path)
}

// draft makes a plain indigo call that must be kept for the owner.
func (w *world) draft(c *guardedxrpc.Client, record lexutil.CBOR) (batchID string) {
	w.Helper()
	_, err := create(w.ctx, c, w.agent.DID, record)
	require.ErrorIs(w, err, guardedxrpc.ErrAwaitingApproval)
	require.NotContains(w, err.Error(), "refused")
	var waiting *guardedxrpc.RefusedError
	require.ErrorAs(w, err, &waiting)
	return waiting.Batch
}

func (w *world) outbox() *guardedxrpc.Client {
	return w.client(guardedxrpc.AutoSeal(), guardedxrpc.RequireApproval())
}

func TestOutboxKeepsOneDraftAndSendsItOnce(t *testing.T) {
	w := newWorld(t)
	id := w.draft(w.outbox(), post("Hello."))
	w.pass(72 * time.Hour)
	require.Equal(t, id, w.draft(w.outbox(), post("Hello.")))
	require.Len(t, ledgertest.Rows(t, w.ledger), 1)
	require.Empty(t, w.texts())

	require.NoError(t, w.ledger.Approve(w.ctx, id, "owner"))
	for range 3 {
		out, err := create(w.ctx, w.outbox(), w.agent.DID, post("Hello."))
		require.NoError(t, err)
		require.Equal(t, w.agent.Posts()[0].URI, out.Uri)
		w.pass(11 * time.Hour)
	}
	require.NotEqual(t, id, w.draft(w.outbox(), post("Hello.")), "a day later it is a new draft")
	require.Equal(t, []string{"Hello."}, w.texts())
}

func TestOutboxGivesARejectionAgainForADay(t *testing.T) {
	w := newWorld(t)
	id := w.draft(w.outbox(), post("Hello."))
	require.NoError(t, w.ledger.Reject(w.ctx, id, "owner", "not today"))
	w.pass(23 * time.Hour)
	_, err := create(w.ctx, w.outbox(), w.agent.DID, post("Hello."))
	require.ErrorContains(t, err, "not today")
	w.pass(2 * time.Hour)
	require.NotEqual(t, id, w.draft(w.outbox(), post("Hello.")))
	require.Empty(t, w.texts())
}

func TestOutboxRunsTheGuardsBeforeTheOwnerIsAsked(t *testing.T) {
	w := newWorld(t)
	w.reader.LabelBot()
	_, err := create(w.ctx, w.outbox(), w.agent.DID, reply(strong(w.reader.Post("Beep.")), "Hello."))
	requireRefusedBy(t, "known bot", err)
	pending, err := w.ledger.Pending(w.ctx)
	require.NoError(t, err)
	require.Empty(t, pending)
}

func TestApprovalOfAddressedTextsLetsTheRestGo(t *testing.T) {
	w := newWorld(t)
	client, question := w.client(w.policyFile(`approval = "addressed"`), guardedxrpc.AutoSeal()), w.reader.Post("Why?")
	_, err := create(w.ctx, client, w.agent.DID, post("News."))
	require.NoError(t, err)
	w.draft(client, reply(strong(question), "Because."))

	r, err := client.Send(w.ctx, append(batchctx.Thread("", "First,", "ask @reader.test"), batchctx.Post("More news."))...)
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.Equal(t, each(ledgerfile.AwaitingApproval, ledgerfile.AwaitingApproval, ledgerfile.Sent), statesOf(r))
	require.Equal(t, []string{"News.", "More news."}, w.texts())
}

func TestResumeAllSendsWhatWasApprovedAndNothingElse(t *testing.T) {
	w := newWorld(t)
	w.seal(w.client(), batchctx.Post("Only sealed."))
	w.draft(w.outbox(), post("Undecided."))
	lapsed := w.draft(w.outbox(), post("Lapsed."))
	require.NoError(t, w.ledger.Approve(w.ctx, lapsed, "owner"))
	w.pass(2 * time.Hour)
	_, id := w.seal(w.client(guardedxrpc.RequireApproval()), batchctx.Post("Yes."), batchctx.Post("Perhaps."))
	require.NoError(t, w.ledger.Approve(w.ctx, id, "owner", 0))

	receipts, err := w.client().ResumeAll(w.ctx)
	require.NoError(t, err)
	require.Len(t, receipts, 1)
	require.Equal(t, []string{"Yes."}, w.texts())

	require.Equal(t, each(ledgerfile.Expired), w.states(lapsed))
	require.NoError(t, w.ledger.Approve(w.ctx, lapsed, "owner"))
	for range 2 {
		_, err = w.client().ResumeAll(w.ctx)
		require.NoError(t, err)
		require.ElementsMatch(t, []string{"Yes.", "Lapsed."}, w.texts())
	}
}

func TestResumeAllUsesThePolicyOfTheSeal(t *testing.T) {
	w := newWorld(t)
	var items []batchctx.Item
	for _, n := range []int{239, 269, 291} {
		items = append(items, batchctx.Reply(w.reader.Post("Why?").URI, prose(n)))
	}
	_, id := w.seal(w.client(guardedxrpc.RequireApproval(), guardedxrpc.WithGuard(guards.LengthSpread{Floor: 280})), items...)
	require.NoError(t, w.ledger.Approve(w.ctx, id, "owner"))
	_, err := w.client().ResumeAll(w.ctx)
	require.NoError(t, err)
	require.Len(t, w.texts(), 3)
}

type houseRule struct{}

func (houseRule) Name() string { return "house rule" }

func (houseRule) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	r.Pass(writes...)
	return r
}

func TestAGuardInGoLeavesTheSendingToAProgramThatHasIt(t *testing.T) {
	w := newWorld(t)
	agent := w.client(guardedxrpc.RequireApproval(), guardedxrpc.WithGuard(houseRule{}))
	_, id := w.seal(agent, batchctx.Post("Hello."))
	require.NoError(t, w.ledger.Approve(w.ctx, id, "owner"))

	_, all := w.client().ResumeAll(w.ctx)
	_, one := w.client().Resume(w.ctx, id)
	for _, err := range []error{all, one} {
		requireOnly(t, err, guardedxrpc.ErrUnavailable)
		require.ErrorContains(t, err, "house rule")
	}
	require.Equal(t, each(ledgerfile.Ready), w.states(id))
	require.Empty(t, w.texts())

	_, err := agent.ResumeAll(w.ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"Hello."}, w.texts())
}

func TestADraftThatWaitedIsDatedWhenItIsSent(t *testing.T) {
	w := newWorld(t)
	old := post("From the archive.")
	old.CreatedAt = "2020-01-02T03:04:05.000Z"
	ids := []string{w.draft(w.outbox(), post("Fresh.")), w.draft(w.outbox(), old)}
	w.pass(24 * time.Hour)
	for _, id := range ids {
		require.NoError(t, w.ledger.Approve(w.ctx, id, "owner"))
	}
	_, err := w.client().ResumeAll(w.ctx)
	require.NoError(t, err)
	dates := w.dates()
	require.WithinDuration(t, time.Now().Add(24*time.Hour), dates["Fresh."], time.Minute)
	require.Equal(t, 2020, dates["From the archive."].Year())
}

// dates returns the createdAt of each of the agent's posts, by its text.
func (w *world) dates() map[string]time.Time {
	dates := map[string]time.Time{}
	for _, p := range w.agent.Posts() {
		var record struct{ CreatedAt time.Time }
		require.NoError(w, json.Unmarshal(p.Value, &record))
		dates[p.Text()] = record.CreatedAt
	}
	return dates
}

func TestThreadsSentAtOnceHaveADateForEachPost(t *testing.T) {
	w := newWorld(t)
	atOnce(t, 8, func(n int) (ledgerfile.Receipt, error) {
		return w.client().Send(w.ctx, batchctx.Thread("", fmt.Sprint(n, "a"), fmt.Sprint(n, "b"), fmt.Sprint(n, "c"))...)
	})
	dates := w.dates()
	require.Len(t, slices.Compact(slices.SortedFunc(maps.Values(dates), time.Time.Compare)), 24)
	for n := range 8 {
		require.True(t, slices.IsSortedFunc([]time.Time{dates[fmt.Sprint(n, "a")], dates[fmt.Sprint(n, "b")], dates[fmt.Sprint(n, "c")]}, time.Time.Compare))
	}
}

func TestResumeWorksOnceARefusalHasCleared(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.WithGuard(guards.Loop{Max: 1}))
	_, err := client.Send(w.ctx, batchctx.Reply(w.reader.Post("Why?").URI, "One."))
	require.NoError(t, err)
	r, err := client.Send(w.ctx, batchctx.Reply(w.reader.Post("How?").URI, "Two."))
	require.ErrorContains(t, err, "this clears at")

	w.pass(59 * time.Minute)
	_, err = client.Resume(w.ctx, r.Batch)
	requireRefusedBy(t, "loop", err)
	w.pass(5 * time.Hour)
	require.Equal(t, each(ledgerfile.Refused), w.states(r.Batch), "nothing lifts it unasked")
	_, err = client.Resume(w.ctx, r.Batch)
	require.NoError(t, err)
	require.Equal(t, []string{"One.", "Two."}, w.texts())
}

func TestADraftWaitsForApprovalHoweverShortItsExpiry(t *testing.T) {
	w := newWorld(t)
	w.ledger.SetClock(func() time.Time { return time.Now().Add(time.Duration(w.ahead.Add(int64(time.Second)))) })
	r, err := w.client(guardedxrpc.RequireApproval(), guardedxrpc.WithExpiry(time.Millisecond)).Send(w.ctx, batchctx.Post("Rye."))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.Equal(t, each(ledgerfile.AwaitingApproval), w.states(r.Batch))
}
