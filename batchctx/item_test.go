package batchctx_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const posts = "app.bsky.feed.post"

func guarded(t *testing.T) (*mockpds.Account, *guardedxrpc.Client) {
	agent := mockpds.New(t).Account("agent.test")
	return agent, guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
}

func TestLaterChangesReachNothing(t *testing.T) {
	agent, client := guarded(t)
	record := &bsky.FeedPost{Text: "typed", CreatedAt: "2026-01-02T03:04:05Z"}
	raw := json.RawMessage(`{"text":"raw","createdAt":"2026-01-02T03:04:05Z"}`)
	texts := []string{"head", "tail"}
	items := append(batchctx.Thread("", texts...), batchctx.Record(posts, record), batchctx.Record(posts, raw))
	record.Text, texts[0], raw[9] = "changed", "changed", 'p'

	batch, err := client.Seal(t.Context(), items...)
	require.NoError(t, err)
	items[2] = batchctx.Post("changed")

	_, err = client.Resume(t.Context(), batch.ID())
	require.NoError(t, err)
	var stored []string
	for _, p := range agent.Posts() {
		stored = append(stored, p.Text())
	}
	assert.ElementsMatch(t, []string{"head", "tail", "typed", "raw"}, stored)
}

func TestMethodsLeaveTheirItemAlone(t *testing.T) {
	_, client := guarded(t)
	base := batchctx.Post("Hello.").WithLabel("model", "small")
	derived := base.WithLabel("model", "large").WithLabel("run", "2").AllowBot("a reason")

	r, err := client.Send(t.Context(), base)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"model": "small"}, r.Items[0].Labels)
	assert.Empty(t, r.Items[0].AllowBot)

	r, err = client.Send(t.Context(), batchctx.Post("In between."), derived)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"model": "large", "run": "2"}, r.Items[1].Labels)
}

func TestABadItemIsReportedWhenSealed(t *testing.T) {
	for want, item := range map[string]batchctx.Item{
		"zero":                      {},
		"needs the post":            batchctx.Reply("", "Hello."),
		"not a uri":                 batchctx.Reply("not a uri", "Hello."),
		"nil":                       batchctx.Record(posts, (*bsky.FeedPost)(nil)),
		"cannot be written as JSON": batchctx.Record(posts, make(chan int)),
		"conversation":              batchctx.Message("", "Hello."),
		"thread":                    batchctx.Thread("", "head", "tail")[1],
	} {
		agent, client := guarded(t)
		_, err := client.Send(t.Context(), batchctx.Post("Innocent."), item)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, agent.Posts())
	}
}

func TestANilBatchIsStillInItsContext(t *testing.T) {
	_, ok := batchctx.FromContext(context.Background())
	assert.False(t, ok)
	b, ok := batchctx.FromContext(batchctx.NewContext(context.Background(), nil))
	assert.True(t, ok)
	assert.Empty(t, b.ID())
}
