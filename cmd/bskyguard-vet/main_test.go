package main_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestGoVet runs the built command under go vet, on code that uses the real indigo.
func TestGoVet(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the command and vets indigo's dependencies")
	}
	goCommand := func(args ...string) (string, error) {
		out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
		return string(out), err
	}
	tool := filepath.Join(t.TempDir(), "bskyguard-vet.exe") // Windows needs the suffix
	out, err := goCommand("build", "-buildvcs=false", "-o", tool, ".")
	require.NoError(t, err, out)

	t.Run("reports the marked lines", func(t *testing.T) {
		source, err := os.ReadFile("testdata/agent/agent.go")
		require.NoError(t, err)
		var want []string
		for i, line := range strings.Split(string(source), "\n") {
			if strings.HasSuffix(line, "// reported") {
				want = append(want, fmt.Sprintf("agent.go:%d", i+1))
			}
		}
		require.NotEmpty(t, want)

		out, err := goCommand("vet", "-vettool="+tool, "./testdata/agent")
		require.Error(t, err, out)
		assert.ElementsMatch(t, want, regexp.MustCompile(`agent\.go:\d+`).FindAllString(out, -1), out)
	})

	t.Run("offers fixes", func(t *testing.T) {
		out, _ := goCommand("vet", "-vettool="+tool, "-fix", "-diff", "./testdata/agent")
		assert.Contains(t, out, `"github.com/bskyguard/bskyguard/guardedxrpc"`)
		assert.Contains(t, out, "guardedxrpc.Wrap(&xrpc.Client{Host: host})")
		assert.Contains(t, out, "guardedxrpc.WrapAPI(c)")
	})

	t.Run("is silent on correct code", func(t *testing.T) {
		out, err := goCommand("vet", "-vettool="+tool, "./testdata/reader")
		require.NoError(t, err, out)
		assert.Empty(t, out)
	})
}
