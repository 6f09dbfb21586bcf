package ledgerfile_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (d *desk) report(opts ledgerfile.ReportOptions) ledgerfile.Report {
	d.Helper()
	r, err := d.owner.Report(d.Context(), opts)
	require.NoError(d, err)
	return r
}

func coverageOf(t *testing.T, g ledgerfile.Group, guard string) ledgerfile.Coverage {
	t.Helper()
	i := slices.IndexFunc(g.Guards, func(c ledgerfile.Coverage) bool { return c.Guard == guard })
	require.GreaterOrEqual(t, i, 0, "no coverage of %s", guard)
	return g.Guards[i]
}

func inMode(mode string, items ...batchctx.Item) []batchctx.Item {
	for i := range items {
		items[i] = items[i].WithLabel("mode", mode)
	}
	return items
}

// guardFunc is a guard named "own".
type guardFunc func(*batchctx.Result, batchctx.Write)

func (guardFunc) Name() string { return "own" }

func (g guardFunc) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		g(&r, w)
	}
	return r
}

func TestReportCountsEachItemOnce(t *testing.T) {
	d := newDesk(t)
	convo := d.agent.Convo(d.reader)
	d.send(nil, d.reply("Is that so?"))
	d.send(guardedxrpc.ErrRefused, append(d.replies(239, 270, 271), batchctx.Post("Innocent."))...)
	// Guards run at the seal, and before each of these three requests.
	d.send(nil, append(d.replies(30), batchctx.Message(convo, strings.Repeat("a", 31)), batchctx.Message(convo, strings.Repeat("b", 301)))...)

	g := d.report(ledgerfile.ReportOptions{}).Total
	assert.Equal(t, 8, g.Items)
	assert.Equal(t, [3]int{4, 4, 0}, [3]int{g.States[ledgerfile.Sent], g.States[ledgerfile.Refused], g.States[ledgerfile.Ready]})
	assert.Equal(t, ledgerfile.Coverage{Guard: "length spread", Measured: 6, Abstained: 1, NotApplicable: 1, Refused: 3, Rate: 0.5},
		coverageOf(t, g, "length spread"))
	assert.Equal(t, ledgerfile.Coverage{Guard: "near cap", Lint: true, Measured: 7, NotApplicable: 1, Flagged: 2, Rate: 2.0 / 7},
		coverageOf(t, g, "near cap"))
	assert.Equal(t, []ledgerfile.Bucket{
		{Min: 1, Max: 30, Items: 3, Sent: 2},
		{Min: 31, Max: 60, Items: 1, Sent: 1},
		{Min: 211, Max: 240, Items: 1},
		{Min: 241, Max: 270, Items: 1},
		{Min: 271, Max: 300, Items: 1},
		{Min: 301, Items: 1, Sent: 1},
	}, slices.DeleteFunc(g.Lengths, func(b ledgerfile.Bucket) bool { return b.Items == 0 }))
}

func TestOnlyWhatTheOwnerRejectedCountsAsRejected(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	require.NoError(t, d.owner.Reject(ctx, d.ask(batchctx.Post("Rude.")), "owner", "no"))
	_, err := guardedxrpc.Edit(ctx, d.client, d.ask(batchctx.Post("Helo.")), 0, "owner", "Hello.")
	require.NoError(t, err)
	uri := d.receipt(d.ask(batchctx.Post("A slip."))).Items[0].FutureURI
	d.configure(guardedxrpc.RequireApproval(), guardedxrpc.AutoSeal())
	_, err = atproto.RepoDeleteRecord(ctx, d.client, &atproto.RepoDeleteRecord_Input{
		Repo: d.agent.DID.String(), Collection: uri.Collection().String(), Rkey: uri.RecordKey().String(),
	})
	require.NoError(t, err)

	today := d.now().Truncate(24 * time.Hour)
	days, err := d.owner.Days(ctx, today)
	require.NoError(t, err)
	for _, states := range []map[ledgerfile.State]int{d.report(ledgerfile.ReportOptions{}).Total.States, days[today]} {
		maps.DeleteFunc(states, func(_ ledgerfile.State, n int) bool { return n == 0 })
		assert.Equal(t, map[ledgerfile.State]int{ledgerfile.Rejected: 1, ledgerfile.AsEdited: 1, ledgerfile.Ready: 1, ledgerfile.AsWithdrawn: 1}, states)
	}
}

func TestAnEditOfOnePartOfAThreadCountsAsOne(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	_, err := guardedxrpc.Edit(ctx, d.client, d.ask(batchctx.Thread("", "head", "midle", "tail")...), 1, "owner", "middle")
	require.NoError(t, err)

	days, err := d.owner.Days(ctx, time.Time{})
	require.NoError(t, err)
	byDay := map[ledgerfile.State]int{}
	for _, states := range days {
		for state, n := range states {
			byDay[state] += n
		}
	}
	total := d.report(ledgerfile.ReportOptions{}).Total
	assert.Equal(t, 4, total.Items)
	for _, states := range []map[ledgerfile.State]int{total.States, byDay} {
		assert.Equal(t, 1, states[ledgerfile.AsEdited])
		assert.Zero(t, states[ledgerfile.Rejected])
	}
}

func TestAPostAndItsGateCountAsOne(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	d.send(nil, batchctx.Post("For @reader.test alone.").WithReplies(batchctx.Mentioned))
	undone := d.send(nil, batchctx.Post("A slip.").WithReplies())
	_, err := guardedxrpc.Undo(ctx, d.client, ledgerfile.UndoScope{Batch: undone.Batch}, "owner", nil)
	require.NoError(t, err)
	require.NoError(t, d.owner.Reject(ctx, d.ask(batchctx.Post("Rude.").WithReplies()), "owner", "no"))
	d.ask(batchctx.Post("New hours.").WithReplies())

	check := func() {
		t.Helper()
		today, total := d.now().Truncate(24*time.Hour), d.report(ledgerfile.ReportOptions{}).Total
		days, err := d.owner.Days(ctx, today)
		require.NoError(t, err)
		for _, states := range []map[ledgerfile.State]int{total.States, days[today]} {
			maps.DeleteFunc(states, func(_ ledgerfile.State, n int) bool { return n == 0 })
		}
		assert.Equal(t, 4, total.Items)
		assert.Equal(t, map[ledgerfile.State]int{ledgerfile.Sent: 2, ledgerfile.Rejected: 1, ledgerfile.AwaitingApproval: 1}, total.States)
		assert.Equal(t, map[ledgerfile.State]int{ledgerfile.Sent: 1, ledgerfile.AsDeleted: 1, ledgerfile.Rejected: 1, ledgerfile.AwaitingApproval: 1}, days[today])
	}
	check()
	erased, err := d.owner.Erase(ctx, d.reader.DID, nil, ledgerfile.UpkeepOptions{})
	require.NoError(t, err)
	assert.Equal(t, 1, erased.Texts)
	check()
}

func TestAGuardThatSkipsOneLabelIsCalledOut(t *testing.T) {
	d := newDesk(t, guardedxrpc.WithGuard(guardFunc(func(r *batchctx.Result, w batchctx.Write) {
		if strings.HasPrefix(w.Text, "Reviewed") {
			r.Pass(w)
		}
	})))
	d.send(nil, inMode("self-review", append(d.replies(20, 30), d.reply("Reviewed."))...)...)
	d.send(nil, inMode("subagent", d.replies(20, 30, 40)...)...)
	// That length spread does not measure reposts, nor the repost rule replies, is no news.
	d.send(nil, batchctx.Repost(d.reader.Reply(d.agent.Post("Ask me."), "Nice.").URI))

	assert.Empty(t, d.report(ledgerfile.ReportOptions{}).Callouts())
	r := d.report(ledgerfile.ReportOptions{By: "mode"})
	assert.Equal(t, []string{`own measured nothing where mode is "subagent" while 3 writes went out: it did not apply to 3 items`}, r.Callouts())
	var sizes []string
	for _, g := range r.Groups {
		sizes = append(sizes, fmt.Sprint(g.Value, "=", g.Items))
	}
	assert.Equal(t, []string{"=1", "self-review=3", "subagent=3"}, sizes)
	assert.Equal(t, 7, r.Total.Items)
}

func TestAGuardThatMeasuredNothingIsCalledOut(t *testing.T) {
	d := newDesk(t, guardedxrpc.WithoutGuard("loop", "a support desk"), guardedxrpc.Observe(guardFunc(func(r *batchctx.Result, w batchctx.Write) {
		r.Fail(w, errors.New("no dictionary"))
	})))
	batch, err := d.client.Seal(t.Context(), d.replies(20, 30)...)
	require.NoError(t, err)
	assert.Empty(t, d.report(ledgerfile.ReportOptions{}).Callouts(), "nothing has gone out")

	require.NoError(t, d.resume(batch.ID()))
	r := d.report(ledgerfile.ReportOptions{})
	assert.Subset(t, r.Callouts(), []string{
		"length spread measured nothing while 2 writes went out: it abstained on 2 items",
		"loop measured nothing while 2 writes went out: it did not run on 2 items",
		"own measured nothing while 2 writes went out: it could not decide 2 items",
	})
	assert.Empty(t, coverageOf(t, r.Total, "known bot").Callout)
	assert.Equal(t, []ledgerfile.Removal{{Guard: "loop", Reason: "a support desk", Items: 2}}, r.Total.Removed)
}

func TestReportSince(t *testing.T) {
	d := newDesk(t)
	day := func() {
		batch := d.ask(inMode("subagent", d.reply("Hello."))...)
		require.NoError(t, d.agents.RecordSkip(t.Context(), ledgerfile.Skip{Target: "a post", Reason: "spam", Labels: map[string]string{"mode": "subagent"}}))
		for message, want := range map[string]int{"Done, I sent it.": 1, "It needs your approval.": 0} {
			findings, err := d.agents.LintMessage(t.Context(), batch, message)
			require.NoError(t, err)
			assert.Len(t, findings, want)
		}
		d.requireStates(batch, ledgerfile.AwaitingApproval)
	}
	day()
	d.wait(24 * time.Hour)
	day()

	for since, days := range map[time.Time]int{{}: 2, d.now(): 1} {
		r := d.report(ledgerfile.ReportOptions{Since: since, By: "mode"})
		require.Len(t, r.Groups, 1)
		g := r.Groups[0]
		assert.Equal(t, [4]int{days, days, 2 * days, days}, [4]int{g.Items, g.Skips, g.Messages, g.Overclaims})
	}
}

func TestReportOfALongHistory(t *testing.T) {
	d := newDesk(t)
	late := d.ask(batchctx.Post("Approved long after."))
	const n = 1001 // several pages of batches
	var seals strings.Builder
	for i := range n {
		d.wait(2 * time.Hour)
		fmt.Fprintf(&seals, `{"at":%q,"type":"seal","batch":"b%d","account":%q,"drafts":[{"labels":{"run":"%[2]d"}}]}`+"\n", d.now().Format(time.RFC3339), i, d.agent.DID)
	}
	ledgertest.Import(t, d.agents, seals.String())
	d.wait(time.Hour)
	require.NoError(t, d.owner.Approve(t.Context(), late, "owner"))
	require.NoError(t, d.resume(late))

	g := d.report(ledgerfile.ReportOptions{}).Total
	assert.Equal(t, [3]int{n + 1, n, 1}, [3]int{g.Items, g.States[ledgerfile.Expired], g.States[ledgerfile.Sent]})
	_, err := d.owner.Report(t.Context(), ledgerfile.ReportOptions{By: "run"})
	assert.ErrorContains(t, err, `label "run" has more than 1000 values`)
}

func TestReportOfNothing(t *testing.T) {
	r, err := ledgerfile.Memory().Report(t.Context(), ledgerfile.ReportOptions{By: "mode"})
	require.NoError(t, err)
	encoded, err := json.Marshal(r)
	require.NoError(t, err)
	assert.NotContains(t, string(encoded), "null")

	var unopened *ledgerfile.Ledger
	_, err = unopened.Report(t.Context(), ledgerfile.ReportOptions{})
	require.ErrorContains(t, err, "never opened")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, ledgerfile.Memory().Export(ctx, io.Discard, time.Time{}), context.Canceled)
}
