package main_test

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestSharingALedgerWithRelease01(t *testing.T) {
	old, d := testbed.OldRelease(t), newDesk(t)
	t.Run("upkeep", func(t *testing.T) { carryOnThroughUpkeep(t, old) })
	pds, agent, ledger := d.pds, d.agent, d.ledger
	var said bytes.Buffer
	oldAgent := func(plan string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), old, args...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(plan), &said
		return cmd
	}

	// An edit and an undo leave a ledger that 0.1 reads rightly.
	require.Error(t, oldAgent(`{"kind":"post","text":"Helo."}`, "send", "-", "--require-approval").Run())
	pending, err := ledger.Pending(t.Context())
	require.NoError(t, err)
	require.Len(t, pending, 1, said.String())
	d.run(0, "", "edit", pending[0].Batch, "1", "--text", "Hello.", "--by", "owner")
	require.Error(t, oldAgent("", "resume", pending[0].Batch).Run())
	replaced, err := ledger.Receipt(t.Context(), pending[0].Batch)
	require.NoError(t, err)
	require.NoError(t, oldAgent("", "resume", replaced.Items[0].ReplacedBy).Run(), &said)
	require.Len(t, agent.Posts(), 1)
	assert.Equal(t, "Hello.", agent.Posts()[0].Text())
	d.run(0, "", "undo", "--since", "1h", "--yes", "--by", "owner")
	require.Empty(t, agent.Posts())

	// The pause comes while 0.1 is making the first of a batch's two writes.
	pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == "com.atproto.repo.applyWrites" {
			assert.NoError(t, ledger.Pause(t.Context(), "owner", "stop"))
		}
		return mockpds.Pass()
	})
	require.Error(t, oldAgent(`{"kind":"post","text":"First."}`+"\n"+`{"kind":"record","collection":"com.example.note","record":{}}`, "send", "-").Run())
	assert.Contains(t, said.String(), "upgrade bskyguard")
	assert.Empty(t, agent.Records("com.example.note"))

	require.Error(t, oldAgent(`{"kind":"post","text":"Second."}`, "send", "-").Run())
	assert.Len(t, agent.Posts(), 1)
}
