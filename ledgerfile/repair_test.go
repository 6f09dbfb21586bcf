package ledgerfile_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// sentMessageRows sends one message, and returns its batch and the rows of its
// seal, a verdict on someone else, its claim and its outcome.
func sentMessageRows(t *testing.T, s ledgertest.Story) (batchID, seal, verdict, claim, outcome string) {
	l := ledgerfile.Memory()
	batch, err := s.Client(l).Seal(t.Context(), s.Messages(1)...)
	require.NoError(t, err)
	ledgertest.MarkBots(t, l, 0, 1, "someone else")
	_, err = s.Client(l).Resume(t.Context(), batch.ID())
	require.NoError(t, err)
	rows := ledgertest.Rows(t, l)
	require.Len(t, rows, 4)
	return batch.ID(), rows[0] + "\n", rows[1] + "\n", rows[2] + "\n", rows[3] + "\n"
}

func repairedLedger(t *testing.T, content string) *ledgerfile.Ledger {
	t.Helper()
	path := writeLedgerFile(t, content)
	losses, err := ledgerfile.Repair(t.Context(), path)
	require.NoError(t, err)
	require.NotEmpty(t, losses)
	return ledgertest.Open(t, path)
}

func TestRepairSaysWhatWasLost(t *testing.T) {
	batch, seal, verdict, claim, outcome := sentMessageRows(t, ledgertest.NewStory(t))
	damaged := verdict[:len(verdict)-9] + "\n" + claim[:120] + "\n" + "\x00\xff\n"
	path := writeLedgerFile(t, seal+damaged+outcome)

	losses, err := ledgerfile.Repair(t.Context(), path)
	require.NoError(t, err)
	for i := range losses {
		assert.NotEmpty(t, losses[i].Cause)
		losses[i].Cause = ""
	}
	assert.Equal(t, []ledgerfile.Loss{
		{Line: 2, Type: "bot", DID: ledgertest.DID(0).String()},
		{Line: 3, Type: "claim", Batch: batch},
		{Line: 4},
	}, losses)
	assert.Equal(t, damaged, readLedgerFile(t, path+".damaged"))
	repaired := readLedgerFile(t, path)
	assert.True(t, strings.HasPrefix(repaired, seal) && strings.HasSuffix(repaired, outcome), "sound rows are kept as they were")
	assert.Equal(t, []ledgerfile.State{ledgerfile.Sent}, ledgertest.States(t, ledgertest.Open(t, path), batch))

	losses, err = ledgerfile.Repair(t.Context(), path)
	assert.NoError(t, err)
	assert.Empty(t, losses)
	assert.Equal(t, repaired, readLedgerFile(t, path))
}

// The message went out, and no sound row says so.
func TestRepairNeverLetsAMessageGoTwice(t *testing.T) {
	s := ledgertest.NewStory(t)
	batch, seal, verdict, claim, outcome := sentMessageRows(t, s)
	upToType, _, _ := strings.Cut(outcome, `"batch"`)
	for name, rest := range map[string]string{
		"claim cut short":             verdict + claim[:150] + "\n",
		"claim unreadable":            verdict + "oops\n",
		"claim names another batch":   verdict + strings.Replace(claim[:150], batch, "3nosuchbatch2", 1) + "\n",
		"claim looks like an outcome": verdict + strings.Replace(claim, `"type":"claim"`, `"type":"outcome"`, 1),
		"claim joined to a verdict":   strings.TrimSpace(verdict) + claim,
		"zeros from verdict to claim": verdict[:80] + strings.Repeat("\x00", 512) + claim[len(claim)-5:],
		"text from verdict to claim":  verdict[:80] + strings.Repeat("#", 200) + claim[len(claim)/2:],
		"claim's newline":             verdict + strings.TrimSpace(claim) + "#",
		"outcome":                     verdict + claim + outcome[:100] + "\n",
		"claim and outcome":           verdict + claim[:20] + outcome[20:50] + "\n",
		"claim, up to outcome's type": verdict + upToType + "\n",
		"claim, and outcome's end":    verdict + outcome[:120] + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			l := repairedLedger(t, seal+rest)
			require.Equal(t, []ledgerfile.State{ledgerfile.Unknown}, ledgertest.States(t, l, batch))
			if _, err := s.Client(l).Resume(t.Context(), batch); err != nil {
				assert.ErrorIs(t, err, guardedxrpc.ErrOutcomeUnknown)
				assert.NoError(t, l.Resolve(t.Context(), batch, "owner", "it is in the chat", ledgerfile.Sent))
			}
			assert.Equal(t, []ledgerfile.State{ledgerfile.Sent}, ledgertest.States(t, l, batch))
			assert.Len(t, s.Received(), 1)
		})
	}
}

func TestRepairOfAClaimDamagedAtEveryByteOfItsStart(t *testing.T) {
	batch, seal, verdict, claim, _ := sentMessageRows(t, ledgertest.NewStory(t))
	for i := len(verdict) - 1; i < len(verdict)+strings.Index(claim, `"account"`); i++ {
		for _, b := range []byte{0, '\n', '"', 'x'} {
			rows := []byte(verdict + claim)
			rows[i] = b
			if !slices.ContainsFunc(strings.Split(string(rows), "\n"), func(row string) bool {
				_, err := journal.Decode([]byte(row))
				return err != nil
			}) {
				continue // Rows have no checksum.
			}
			l := repairedLedger(t, seal+string(rows))
			require.Equal(t, []ledgerfile.State{ledgerfile.Unknown}, ledgertest.States(t, l, batch), "%q at %d", b, i)
		}
	}
}

func TestRepairOfAnApprovalAndItsClaim(t *testing.T) {
	s, l := ledgertest.NewStory(t), ledgerfile.Memory()
	r, err := s.Client(l, guardedxrpc.RequireApproval()).Send(t.Context(), s.Messages(1)...)
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)

	l = repairedLedger(t, ledgertest.Rows(t, l)[0]+"\n"+strings.Repeat("\x00", 4096)+"\n")
	assert.Equal(t, []ledgerfile.State{ledgerfile.Unknown}, ledgertest.States(t, l, r.Batch))
	require.NoError(t, l.Resolve(t.Context(), r.Batch, "owner", "it is not in the chat", ledgerfile.Failed))
	assert.Equal(t, []ledgerfile.State{ledgerfile.AwaitingApproval}, ledgertest.States(t, l, r.Batch))
}

func TestRepairDoubtsOnlyWhatTheRowCouldHaveClaimed(t *testing.T) {
	s, l := ledgertest.NewStory(t), ledgerfile.Memory()
	seal := func(text string) string {
		batch, err := s.Client(l).Seal(t.Context(), batchctx.Post(text))
		require.NoError(t, err)
		return batch.ID()
	}
	l.SetClock(func() time.Time { return time.Now().Add(-2 * time.Hour) })
	expired := seal("Expired by then.")
	l.SetClock(nil)
	first, second, later := seal("First."), seal("Second."), seal("Sealed afterwards.")
	rows := ledgertest.Rows(t, l)

	const ready, unknown = ledgerfile.Ready, ledgerfile.Unknown
	for row, want := range map[string][]ledgerfile.State{
		`{"v":1,"at":"2026-01-02T03:04:05Z","type":"bot","did":"did:web:bo`:         {ledgerfile.Expired, ready, ready, ready},
		`{"v":1,"at":"2026-01-02T03:04:05Z","type":"claim","batch":"` + first + `"`: {ledgerfile.Expired, unknown, ready, ready},
		`oops`: {ledgerfile.Expired, unknown, unknown, ready},
	} {
		l := repairedLedger(t, strings.Join(slices.Insert(slices.Clone(rows), 3, row), "\n")+"\n")
		var got []ledgerfile.State
		for _, batch := range []string{expired, first, second, later} {
			got = append(got, ledgertest.States(t, l, batch)...)
		}
		assert.Equal(t, want, got, row)
	}
}

func TestRepairLetsARunningAgentSendAgain(t *testing.T) {
	s, path := ledgertest.NewStory(t), ledgertest.File(t)
	l := ledgertest.Open(t, path)
	client := s.Client(l)
	ledgertest.MarkBots(t, l, 0, 2, "kept")
	batch, err := client.Seal(t.Context(), batchctx.Post("Hello."))
	require.NoError(t, err)
	editLedgerFile(t, path, strings.Replace(readLedgerFile(t, path), `"reason":`, `"reason"#`, 1))

	_, err = client.Resume(t.Context(), batch.ID())
	assert.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
	assert.ErrorContains(t, err, "line 1")
	assert.Empty(t, s.Agent.Posts())

	_, err = ledgerfile.Repair(t.Context(), path)
	require.NoError(t, err)
	_, err = client.Resume(t.Context(), batch.ID())
	require.NoError(t, err)
	assert.Len(t, s.Agent.Posts(), 1)
	assert.Equal(t, 1, ledgertest.Verdicts(t, l))
}

func TestRepairWaitsForTheLock(t *testing.T) {
	path := ledgertest.File(t)
	ledgertest.Hold(t, ledgertest.Open(t, path))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := ledgerfile.Repair(ctx, path)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestRepairNeedsALedgerFile(t *testing.T) {
	missing := ledgertest.File(t)
	_, err := ledgerfile.Repair(t.Context(), missing)
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.NoFileExists(t, missing)
	_, err = ledgerfile.Repair(t.Context(), t.TempDir())
	assert.ErrorContains(t, err, "not a regular file")
}
