package ledgerfile_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestExecutedIsTrueFalseOrNull(t *testing.T) {
	for _, state := range ledgerfile.States() {
		want := map[ledgerfile.State]string{ledgerfile.Sent: "true", ledgerfile.Unknown: "null"}[state]
		if want == "" {
			want = "false"
		}
		r := receiptOf(state)
		encoded, err := json.Marshal(r)
		require.NoError(t, err)
		assert.Contains(t, string(encoded), fmt.Sprintf(`{"executed":%s,"index":0,"state":%q`, want, state))

		var decoded ledgerfile.Receipt
		require.NoError(t, json.Unmarshal(encoded, &decoded))
		assert.Equal(t, r, decoded)
	}
}

func TestAReceiptGivesEachItemItsOwnState(t *testing.T) {
	d := newDesk(t)
	convo := d.agent.Convo(d.reader)
	d.pds.Inject("chat.bsky.convo.sendMessage", mockpds.Drop())
	r := d.send(guardedxrpc.ErrOutcomeUnknown, d.reply("In public."), batchctx.Message(convo, "In private."))
	assert.Equal(t, d.receipt(r.Batch), r, "the agent and the owner read different receipts")
	d.requireStates(r.Batch, ledgerfile.Sent, ledgerfile.Unknown)

	stored := d.agent.Posts()[0]
	assert.Equal(t, [2]string{stored.URI, stored.CID}, [2]string{r.Items[0].URI.String(), r.Items[0].CID})
	assert.Empty(t, r.Items[1].Link())
	assert.NotContains(t, r.String(), "NOT SENT")
}

func TestLinks(t *testing.T) {
	d := newDesk(t)
	convo := d.agent.Convo(d.reader)
	old := d.agent.Post("Ask me anything.")
	subject := d.reader.Reply(old, "Nice.")
	r := d.send(nil,
		batchctx.Post("Hello."),
		batchctx.Repost(subject.URI),
		batchctx.Record("app.bsky.graph.follow", map[string]any{"subject": d.reader.DID, "createdAt": d.now()}),
		batchctx.Message(convo, "Hello."),
		batchctx.Delete(d.agent.Post("A typo.").URI),
	)
	rkey := func(r mockpds.Record) string { return r.URI[len(r.URI)-13:] }
	for i, want := range []string{
		fmt.Sprintf("https://bsky.app/profile/%s/post/%s", d.agent.DID, r.Items[0].URI.RecordKey()),
		fmt.Sprintf("https://bsky.app/profile/%s/post/%s", d.reader.DID, rkey(subject)),
		fmt.Sprintf("https://bsky.app/profile/%s", d.reader.DID),
		"https://bsky.app/messages/" + convo,
		"",
	} {
		assert.Equal(t, want, r.Items[i].Link(), r.Items[i].Kind)
	}
}

func TestChangingAReceiptDoesNotChangeTheBatch(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Record("app.bsky.feed.post", map[string]any{"text": "Hello.", "createdAt": d.now()}).WithLabel("run", "1"))
	r := d.receipt(batch)
	clear(r.Items[0].Record)
	clear(r.Items[0].Labels)
	again := d.receipt(batch).Items[0]
	assert.Contains(t, string(again.Record), "Hello.")
	assert.Equal(t, map[string]string{"run": "1"}, again.Labels)
}
