package ledgerfile_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// closedLedger returns the path of a ledger that fill has written to.
func closedLedger(t *testing.T, fill func(*ledgerfile.Ledger)) (path string) {
	path = ledgertest.File(t)
	l := ledgertest.Open(t, path)
	fill(l)
	require.NoError(t, l.Close())
	return path
}

func mustRepair(t *testing.T, path string) []ledgerfile.Loss {
	t.Helper()
	losses, err := ledgerfile.Repair(t.Context(), path)
	require.NoError(t, err)
	return losses
}

func TestADamagedDraftIsNeitherShownNorSent(t *testing.T) {
	for name, change := range map[string][2]string{"text": {"$10", "$90"}, "parent's CID": {`"cid":"bafy`, `"cid":"bafx`}} {
		t.Run(name, func(t *testing.T) {
			s, batch := ledgertest.NewStory(t), ""
			path := closedLedger(t, func(l *ledgerfile.Ledger) {
				ledgertest.MarkBots(t, l, 0, 2, "on the same page")
				batch = approved(t, s, l, batchctx.Reply(s.Question, "It costs $10."))
				ledgertest.MarkBots(t, l, 2, 100, "on later pages")
			})
			ledgertest.Damage(t, path, change[0], change[1])

			running := ledgertest.Open(t, path)
			_, err := running.Receipt(t.Context(), batch)
			assert.ErrorIs(t, err, ledgerfile.ErrDamaged)
			_, err = s.Client(running).Resume(t.Context(), batch)
			assert.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
			assert.ErrorContains(t, err, "bskyguard repair")
			assert.Empty(t, s.Agent.Posts())

			assert.Equal(t, []ledgerfile.Loss{{Line: 3, Type: "seal", Batch: batch, Cause: "it is not as it was written"}}, mustRepair(t, path))
			assert.Equal(t, 100, ledgertest.Verdicts(t, running))
			require.NoError(t, running.Unpause(t.Context(), "owner"))
			_, err = s.Client(running).Send(t.Context(), batchctx.Post("The agent kept running."))
			assert.NoError(t, err)
		})
	}
}

func TestRepairOfAPauseLeavesTheLedgerPaused(t *testing.T) {
	path := closedLedger(t, func(l *ledgerfile.Ledger) { require.NoError(t, l.Pause(t.Context(), "owner", "on holiday")) })
	ledgertest.Damage(t, path, "holiday", "holidax")
	require.Len(t, mustRepair(t, path), 1)

	s := ledgertest.NewStory(t)
	_, err := s.Client(ledgertest.Open(t, path)).Send(t.Context(), batchctx.Post("Hello."))
	assert.ErrorIs(t, err, guardedxrpc.ErrPaused)
	assert.ErrorContains(t, err, "damage")
}

// The message went out, and no sound entry says so.
func TestRepairNeverLetsAMessageGoTwice(t *testing.T) {
	s := ledgertest.NewStory(t)
	var sent ledgerfile.Receipt
	var other *batchctx.Batch
	path := closedLedger(t, func(l *ledgerfile.Ledger) {
		var err error
		other, err = s.Client(l).Seal(t.Context(), batchctx.Post("Untouched."))
		require.NoError(t, err)
		sent, err = s.Client(l).Send(t.Context(), s.Messages(1)...)
		require.NoError(t, err)
	})
	for _, kind := range []string{"claim", "outcome"} {
		said := `"type":"` + kind + `","batch":"` + sent.Batch
		ledgertest.Damage(t, path, said, strings.Repeat("#", len(said)))
	}
	require.Len(t, mustRepair(t, path), 2)

	l := ledgertest.Open(t, path)
	require.NoError(t, l.Unpause(t.Context(), "owner"))
	assert.Equal(t, []ledgerfile.State{ledgerfile.Ready}, ledgertest.States(t, l, other.ID()))
	_, err := s.Client(l).Resume(t.Context(), sent.Batch)
	assert.ErrorIs(t, err, guardedxrpc.ErrOutcomeUnknown)
	assert.NoError(t, l.Resolve(t.Context(), sent.Batch, "owner", "it is in the chat", ledgerfile.Sent))
	assert.Len(t, s.Received(), 1)
}

// In full, this reaches every table and index, and the definitions of them.
func TestDamageToAnyPageGivesAnErrorOrTheRightAnswer(t *testing.T) {
	const pageSize = 4096
	s, batch := ledgertest.NewStory(t), ""
	var rows []string
	sound := readLedgerFile(t, closedLedger(t, func(l *ledgerfile.Ledger) {
		batch = approved(t, s, l, batchctx.Reply(s.Question, "It costs $10."))
		ledgertest.MarkBots(t, l, 0, 40, "kept")
		rows = ledgertest.Rows(t, l)
	}))
	for page := 0; page < len(sound)/pageSize; page += ledgertest.Size(7, 1) {
		damaged := []byte(sound)
		damaged[(page+1)*pageSize-20] ^= 1 // A page fills from its end.
		if page%2 == 1 {
			clear(damaged[page*pageSize:][:pageSize/2])
		}
		path := writeLedgerFile(t, string(damaged))
		if l, err := ledgerfile.Open(path); err != nil {
			require.ErrorIs(t, err, ledgerfile.ErrDamaged, "page %d", page)
		} else {
			bots, err := l.Bots(t.Context())
			require.True(t, errors.Is(err, ledgerfile.ErrDamaged) || len(bots) == 40, "page %d: %v", page, err)
			r, err := l.Receipt(t.Context(), batch)
			require.True(t, errors.Is(err, ledgerfile.ErrDamaged) || err == nil && r.Items[0].Text == "It costs $10.", "page %d: %v", page, err)
			require.NoError(t, l.Close())
		}

		losses, err := ledgerfile.Repair(t.Context(), path)
		if err != nil && strings.Contains(sound[page*pageSize:][:pageSize], "CREATE ") {
			require.ErrorContains(t, err, "restore a copy", "the tables' definitions cannot be read")
			require.True(t, string(damaged) == readLedgerFile(t, path))
			continue
		}
		require.NoError(t, err, "page %d", page)
		l := ledgertest.Open(t, path)
		pause, err := l.Paused(t.Context())
		require.NoError(t, err, "page %d", page)
		require.Equal(t, len(losses) > 0, pause != nil, "page %d", page)
		kept := ledgertest.Rows(t, l)
		for n, row := range rows {
			isLost := slices.ContainsFunc(losses, func(l ledgerfile.Loss) bool { return l.Line == n+1 })
			require.NotEqual(t, isLost, slices.Contains(kept, row), "page %d, entry %d", page, n+1)
		}
		require.NoError(t, l.Close())
	}
}

func TestRepairLeavesASoundLedgerAsItIs(t *testing.T) {
	path := closedLedger(t, func(l *ledgerfile.Ledger) { ledgertest.MarkBots(t, l, 0, 3, "kept") })
	before := ledgertest.Bytes(t, path)
	assert.Empty(t, mustRepair(t, path))
	assert.True(t, before == ledgertest.Bytes(t, path))
}

func TestRepairWaitsForTheLock(t *testing.T) {
	path := closedLedger(t, func(l *ledgerfile.Ledger) {
		ledgertest.MarkBots(t, l, 0, 1, "the first")
		ledgertest.MarkBots(t, l, 1, 100, "on later pages")
	})
	ledgertest.Damage(t, path, "the first", "the worst")
	ledgertest.Hold(t, ledgertest.Open(t, path))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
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
