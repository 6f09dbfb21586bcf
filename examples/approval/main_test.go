package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"approval": main})
}

// start runs the example in a process of its own, until it says how to decide. finish
// waits for it to end, and returns its receipt and what the PDS holds.
func start(t *testing.T) (hostVariable, ledgerPath string, finish func() (receipt, stored string)) {
	example := exec.CommandContext(t.Context(), "approval")
	example.Stderr = t.Output()
	pipe, err := example.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, example.Start())

	stdout := bufio.NewReader(pipe)
	var told []string
	for told == nil {
		line, err := stdout.ReadString('\n')
		require.NoError(t, err)
		told = regexp.MustCompile(`(BSKYGUARD_HOST=\S+) go run ./cmd/bskyguard review --ledger '(.*)'`).FindStringSubmatch(line)
	}
	return told[1], told[2], func() (string, string) {
		rest, err := io.ReadAll(stdout)
		require.NoError(t, err)
		require.NoError(t, example.Wait())
		receipt, stored, _ := strings.Cut(string(rest), "The PDS holds:\n  Ask me anything.\n")
		return receipt, stored
	}
}

func TestItSendsWhatIsApproved(t *testing.T) {
	for approved, want := range []struct{ summary, stored string }{
		{"2 rejected, NOT SENT\n", ""},
		{"1 of 2 sent; 1 rejected, NOT SENT\n", "  It is small enough to read.\n"},
		{"2 of 2 sent\n", "  It is small enough to read.\n  Tomorrow, I promise.\n"},
	} {
		_, path, finish := start(t)
		ledger, err := ledgerfile.Open(path)
		require.NoError(t, err)
		pending, err := ledger.Pending(t.Context())
		require.NoError(t, err)
		require.Len(t, pending, 1)
		for item := range 2 {
			if item < approved {
				require.NoError(t, ledger.Approve(t.Context(), pending[0].Batch, "owner", item))
			} else {
				require.NoError(t, ledger.Reject(t.Context(), pending[0].Batch, "owner", "no", item))
			}
		}
		require.NoError(t, ledger.Close())

		receipt, stored := finish()
		assert.Contains(t, receipt, want.summary)
		assert.Equal(t, want.stored, stored)
	}
}

func TestTheCommandThatItPrintsWorks(t *testing.T) {
	testbed.NeedReference(t) // Building the command is slow, so it is left to the full run.
	program, err := testbed.Build(t.Context(), t.TempDir())
	require.NoError(t, err)

	host, path, finish := start(t)
	review := exec.CommandContext(t.Context(), program, "review", "--ledger", path)
	review.Env, review.Stdin = append(os.Environ(), host), strings.NewReader("a\nr\nwe have no date\n")
	shown, err := review.CombinedOutput()
	require.NoError(t, err, "%s", shown)
	assert.Contains(t, string(shown), "> When is the next release?\n   | Tomorrow, I promise.")
	_, stored := finish()
	assert.Equal(t, "  It is small enough to read.\n", stored)
}
