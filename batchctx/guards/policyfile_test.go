package guards_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func policyFile(t *testing.T, text string) guardedxrpc.Option {
	path := filepath.Join(t.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return guardedxrpc.WithPolicyFile(path)
}

func TestATrialEndsInARunningProcess(t *testing.T) {
	w := newWorld(t, policyFile(t, "[guards.known-bot]\nmode = 'off'\nreason = 'on trial'\nuntil = 2026-01-03"))
	w.reader.LabelBot()
	w.wait(21*time.Hour - 1)
	w.sends(w.reply("Hi."))
	w.wait(1)
	w.refuses("known bot", w.reply("Hello."))
}

func TestOptionsRefineAPolicyFileInEitherOrder(t *testing.T) {
	file := policyFile(t, "[guards.rate]\nmode = 'refuse'\nposts = 1\nlikes = 1")
	option := guardedxrpc.WithGuard(guards.Rate{Posts: 2})
	for _, opts := range [][]guardedxrpc.Option{{file, option}, {option, file}} {
		w := newWorld(t, opts...)
		w.sends(batchctx.Post("One."), batchctx.Post("Two."))
		w.refuses("rate", like(ref(w.reader.Post("One."))), like(ref(w.reader.Post("Two."))))
	}
}

func TestAPolicyFileSetsApprovalAndExpiry(t *testing.T) {
	w := newWorld(t, policyFile(t, "approval = 'all'\nexpiry = '24h'"))
	r, err := w.client.Send(t.Context(), batchctx.Post("Hi."))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	w.approve(r.Batch)
	w.wait(23 * time.Hour)
	_, err = w.client.Resume(t.Context(), r.Batch)
	require.NoError(t, err)
	assert.Equal(t, 1, w.stored())
}

func TestABadPolicyFileStopsEveryWrite(t *testing.T) {
	w := newWorld(t, policyFile(t, "\napprovl = 'all'"))
	assert.Regexp(t, `line 2: .*"approval"`, w.refuses("options", batchctx.Post("Hi.")).Message)
	w.client = w.newClient(guardedxrpc.WithPolicyFile(""))
	assert.Contains(t, w.refuses("options", batchctx.Post("Hi.")).Message, "cannot be read")
}

func (w *world) approve(batch string) {
	w.Helper()
	require.NoError(w, w.ledger.Approve(w.Context(), batch, "owner"))
}

func TestAPolicyCanWeakenEachDefault(t *testing.T) {
	const observe = "\nmode = 'observe'\nreason = 'on trial'"
	for policy, item := range map[string]batchctx.Item{
		"[guards.debris]" + observe:      batchctx.Post("NO_REPLY"),
		"[guards.well-formed]" + observe: post("today only", facet(0, 5, "tag", "tag", "dessert")),
		"[guards.secret]\nkeys = false":  batchctx.Post("ghp_" + strings.Repeat("a1", 18)),
	} {
		w := newWorld(t, policyFile(t, policy))
		w.sends(item)
		assert.NotContains(t, w.agent.Posts()[0].Text(), "BLANKED")
	}
}
