package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"approval": main})
}

// The example runs in one process, and the command that it prints in another.
func TestApproval(t *testing.T) {
	bin := t.TempDir()
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", bin, "../../cmd/bskyguard").CombinedOutput()
	require.NoError(t, err, "%s", built)

	for name, c := range map[string]struct{ answers, summary, stored string }{
		"both":    {"a\na\n", "2 of 2 sent\n", "  It is small enough to read.\n  Tomorrow, I promise.\n"},
		"one":     {"a\nr\nwe have no date\n", "1 of 2 sent; 1 rejected, NOT SENT\n", "  It is small enough to read.\n"},
		"neither": {"r\nno\nr\nno\n", "2 rejected, NOT SENT\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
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
			review := exec.CommandContext(t.Context(), filepath.Join(bin, "bskyguard"), "review", "--ledger", told[2])
			review.Env, review.Stdin = append(os.Environ(), told[1]), strings.NewReader(c.answers)
			shown, err := review.CombinedOutput()
			require.NoError(t, err, "%s", shown)
			assert.Contains(t, string(shown), "> When is the next release?\n   | Tomorrow, I promise.")

			rest, err := io.ReadAll(stdout)
			require.NoError(t, err)
			require.NoError(t, example.Wait())
			receipt, stored, _ := strings.Cut(string(rest), "The PDS holds:\n")
			assert.Contains(t, receipt, c.summary)
			assert.Equal(t, "  Ask me anything.\n"+c.stored, stored)
		})
	}
}
