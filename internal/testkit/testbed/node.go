package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Node returns a command that runs source as an ES module, which can import the
// reference network's packages, such as @atproto/api. It skips the test if
// there is no reference network.
func Node(tb testing.TB, source string, args ...string) *exec.Cmd {
	tb.Helper()
	NeedReference(tb)
	// An import ignores NODE_PATH, and looks only beside and above the script.
	dir := tb.TempDir()
	require.NoError(tb, os.Symlink(os.Getenv("REFERENCE_NODE_MODULES"), filepath.Join(dir, "node_modules")))
	script := filepath.Join(dir, "script.mjs")
	require.NoError(tb, os.WriteFile(script, []byte(source), 0o600))
	return exec.CommandContext(tb.Context(), os.Getenv("REFERENCE_NODE"), append([]string{script}, args...)...)
}
