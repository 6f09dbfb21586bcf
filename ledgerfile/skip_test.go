package ledgerfile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestOnlyASkipForABotStopsLaterReplies(t *testing.T) {
	d := newDesk(t)
	skip := ledgerfile.Skip{Target: d.reader.Post("Buy now!").URI, Reason: "nothing to add"}
	require.NoError(t, d.owner.RecordSkip(t.Context(), skip))
	d.send(nil, d.reply("Hello."))

	skip.Bot, skip.Reason = d.reader.DID, "posts the same advert hourly"
	require.NoError(t, d.owner.RecordSkip(t.Context(), skip))
	assert.Contains(t, d.send(guardedxrpc.ErrRefused, d.reply("Hello again.")).String(), skip.Reason)
	assert.Equal(t, []string{"Hello."}, d.posted())
	assert.Equal(t, 2, d.report(ledgerfile.ReportOptions{}).Total.Skips)
}

func TestBadSkipsAndVerdictsRecordNothing(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	for want, err := range map[string]error{
		"target of a skip":     d.owner.RecordSkip(ctx, ledgerfile.Skip{Reason: "spam"}),
		"reason for a skip":    d.owner.RecordSkip(ctx, ledgerfile.Skip{Target: "a post", Reason: " ", Bot: d.reader.DID}),
		`"reader.test" is not`: d.owner.RecordSkip(ctx, ledgerfile.Skip{Target: "a post", Reason: "spam", Bot: "reader.test"}),
		"reason for a verdict": d.owner.MarkBots(ctx, ledgerfile.BotMark{DID: d.agent.DID, Reason: "sound"}, ledgerfile.BotMark{DID: d.reader.DID}),
		"keyed by DID":         d.owner.ClearBot(ctx, "", "a person"),
	} {
		assert.ErrorContains(t, err, want)
	}
	bots, err := d.owner.Bots(ctx)
	require.NoError(t, err)
	assert.Empty(t, bots)
	assert.Zero(t, d.report(ledgerfile.ReportOptions{}).Total.Skips)
}

func TestBotsListsStandingVerdicts(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	require.NoError(t, d.owner.MarkBots(ctx,
		ledgerfile.BotMark{DID: "did:web:c.test", Reason: "first"}, ledgerfile.BotMark{DID: "did:web:c.test", Reason: "second"},
		ledgerfile.BotMark{DID: "did:web:b.test", Reason: "mistaken"}, ledgerfile.BotMark{DID: "did:web:a.test", Reason: "only"}))
	require.NoError(t, d.owner.ClearBot(ctx, "did:web:b.test", "a person"))

	bots, err := d.agents.Bots(ctx)
	require.NoError(t, err)
	require.Len(t, bots, 2)
	assert.Equal(t, "only", bots[0].Reason)
	assert.Equal(t, "second", bots[1].Reason)
	assert.Equal(t, 2, bots[1].Count)
}
