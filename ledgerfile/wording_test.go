package ledgerfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// sentencesFor returns the wordings that 200 batches give an item in state.
func sentencesFor(t *testing.T, state ledgerfile.State, w ledgerfile.Wordings) map[string]bool {
	t.Helper()
	heading := fmt.Sprintf("1. reply: %s, NOT SENT. ", state)
	if state == ledgerfile.Sent || state == ledgerfile.Unknown {
		heading = fmt.Sprintf("1. reply: %s. ", state)
	}
	seen := map[string]bool{}
	for n := range 200 {
		r := receiptOf(state)
		r.Batch = fmt.Sprint("batch", n)
		_, sentence, ok := strings.Cut(r.Format(w), "\n"+heading)
		require.True(t, ok, r.Format(w))
		seen[sentence] = true
	}
	return seen
}

func TestNoWordingOfAnUnsentStateReadsAsSent(t *testing.T) {
	states := map[string]ledgerfile.State{}
	for _, state := range ledgerfile.States() {
		pool := sentencesFor(t, state, nil)
		assert.GreaterOrEqual(t, len(pool), 3, state)
		for sentence := range pool {
			assert.NotContains(t, states, sentence, "two states share a wording")
			states[sentence] = state

			claims := receiptOf(ledgerfile.Failed).LintMessage(sentence)
			assert.Equal(t, state == ledgerfile.Sent, len(claims) > 0, sentence)
			if state != ledgerfile.Sent {
				// Not even when it is skimmed, or cut short before a "not".
				assert.NotRegexp(t, `(?i)\b(sent|posted|published|delivered|done|live|success\w*|out|through)\b`, sentence)
			}
		}
	}
}

func TestAnItemAlwaysReadsTheSame(t *testing.T) {
	// The text is pinned, so that it holds across processes and releases too.
	r := receiptOf(ledgerfile.Sent, ledgerfile.Failed, ledgerfile.Failed, ledgerfile.Unknown)
	assert.Equal(t, `batch 3mapbvmrbc22a: 1 of 4 sent; 2 failed, NOT SENT; 1 unknown
1. reply: sent. It went through.
2. reply: failed, NOT SENT. The attempt came to nothing.
3. reply: failed, NOT SENT. The attempt came to nothing.
4. reply: unknown. Nobody knows yet whether it arrived.`, r.String())

	before := strings.Split(r.String(), "\n")[2]
	r.Items[0].State = ledgerfile.Expired
	assert.Equal(t, before, strings.Split(r.String(), "\n")[2], "another item's state changed this one's line")
}

func TestOwnWordings(t *testing.T) {
	w := ledgerfile.Wordings{ledgerfile.AwaitingApproval: {"承認待ちです。", "まだ下書きです。"}, ledgerfile.Failed: {}, ledgerfile.Refused: {"Sent!"}}
	assert.Equal(t, map[string]bool{"承認待ちです。": true, "まだ下書きです。": true}, sentencesFor(t, ledgerfile.AwaitingApproval, w))
	assert.Equal(t, sentencesFor(t, ledgerfile.Failed, nil), sentencesFor(t, ledgerfile.Failed, w))
	assert.Contains(t, receiptOf(ledgerfile.Refused).Format(w), "refused, NOT SENT. Sent!")
}

func TestSummary(t *testing.T) {
	assert.Equal(t, "no batch: NOT SENT", ledgerfile.Receipt{}.String())
	assert.Equal(t, "batch 3mapbvmrbc22a: 2 of 2 sent", receiptOf(ledgerfile.Sent, ledgerfile.Sent).Summary())
	assert.Equal(t, "batch 3mapbvmrbc22a: 1 unknown", receiptOf(ledgerfile.Unknown).Summary())
	assert.Equal(t, "batch 3mapbvmrbc22a: 2 ready, NOT SENT", receiptOf(ledgerfile.Ready, ledgerfile.Ready).Summary())
}

func TestAReasonCannotForgeALineOrMoveTheCursor(t *testing.T) {
	r := receiptOf(ledgerfile.Rejected)
	r.Items[0].Reason = "no\r\x1b[2K\n1. reply: sent.\u202e"
	text := r.Format(ledgerfile.Wordings{ledgerfile.Rejected: {"a\nb"}})
	assert.Equal(t, r.Summary()+"\n"+`1. reply: rejected, NOT SENT. a\nb (no\r\x1b[2K\n1. reply: sent.\u202e)`, text)
}
