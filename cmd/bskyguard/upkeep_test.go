package main_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/mockpds"
)

func lastMonth() time.Time { return time.Now().AddDate(0, -1, 0) }

// carryOnThroughUpkeep is a part of the test that builds the old command.
func carryOnThroughUpkeep(t *testing.T, old string) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		d, ledger := newDesk(t), ledgertest.Open(t, location)
		t.Setenv("BSKYGUARD_LEDGER", location)
		reader := d.pds.Account("reader.test")
		oldAgent := func(plan string, args ...string) *exec.Cmd {
			cmd := exec.CommandContext(t.Context(), old, args...)
			cmd.Stdin = strings.NewReader(plan)
			return cmd
		}
		reply := func(parent string) string {
			return fmt.Sprintf(`{"kind":"reply","parent":%q,"text":"Gladly."}`, parent)
		}
		answered := reader.Post("Once?").URI
		ledger.SetClock(lastMonth)
		_, err := ledgertest.Guard(d.agent.Client(), ledger).Send(t.Context(), batchctx.Reply(answered, "Once."))
		require.NoError(t, err)
		ledger.SetClock(nil)
		require.Error(t, oldAgent(reply(reader.Post("May I?").URI), "send", "-", "--require-approval").Run())
		pending, err := ledger.Pending(t.Context())
		require.NoError(t, err)
		require.NoError(t, ledger.Approve(t.Context(), pending[0].Batch, "owner"))

		// Both rewrites come between a claim by 0.1 and its outcome.
		claimed, claim := context.WithCancel(t.Context())
		rewritten, release := context.WithCancel(t.Context())
		d.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
			if r.Method == "com.atproto.repo.applyWrites" {
				claim()
				<-rewritten.Done()
			}
			return mockpds.Pass()
		})
		running := oldAgent(`{"kind":"post","text":"Meanwhile."}`, "send", "-")
		require.NoError(t, running.Start())
		<-claimed.Done()
		d.run(0, "", "compact", "--before", "7d", "--yes", "--archive", filepath.Join(t.TempDir(), "archive.jsonl"))
		d.run(0, "", "erase", reader.DID.String(), "--yes")
		release()
		require.NoError(t, running.Wait())
		unsettled, err := ledger.Unsettled(t.Context())
		require.NoError(t, err)
		assert.Empty(t, unsettled)

		out, err := oldAgent("", "resume", pending[0].Batch).CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(out), "its text was erased")
		out, err = oldAgent(reply(answered), "send", "-", "--once-per-parent").CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(out), "once per parent")
		assert.NotContains(t, strings.Join(ledgertest.Rows(t, ledger), "\n"), "Once.")
		assert.Len(t, d.agent.Posts(), 2)
	})
}

func TestErasingDropsTheImagesOfErasedDrafts(t *testing.T) {
	d := newDesk(t)
	reader, agent := d.pds.Account("reader.test"), ledgertest.Guard(d.agent.Client(), d.ledger, guardedxrpc.RequireApproval())
	for width, item := range []batchctx.Item{batchctx.Reply(reader.Post("Show me.").URI, "Here."), batchctx.Post("For all.")} {
		var picture bytes.Buffer
		require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, width+1, 1))))
		_, err := agent.Send(t.Context(), item.WithImage(picture.Bytes(), "A picture"))
		require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	}
	kept := func() []journal.BlobInfo {
		blobs, err := (*journal.Journal)(d.ledger).Blobs(t.Context())
		require.NoError(t, err)
		return blobs
	}
	require.Len(t, kept(), 2)
	d.run(0, "", "erase", reader.DID.String(), "--yes")
	assert.Len(t, kept(), 1)
}
