package main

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
	"golang.org/x/tools/txtar"
)

// TestMain makes the test binary the command when go vet runs it.
func TestMain(m *testing.M) {
	if os.Getenv("BSKYGUARD_TEST_VETTOOL") != "" {
		main()
	}
	m.Run()
}

func goVet(t *testing.T, dir string, args ...string) (string, error) {
	tool, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"vet", "-vettool=" + tool}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "BSKYGUARD_TEST_VETTOOL=1")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// checkAgent vets the packages agent and reader, which are under prefix in the module at dir.
func checkAgent(t *testing.T, dir, prefix string, fixes ...string) {
	source, err := os.ReadFile(filepath.Join(dir, prefix, "agent", "agent.go"))
	require.NoError(t, err)
	var want []string
	for i, line := range strings.Split(string(source), "\n") {
		if strings.HasSuffix(line, "// reported") {
			want = append(want, fmt.Sprintf("agent.go:%d", i+1))
		}
	}
	require.NotEmpty(t, want)
	out, err := goVet(t, dir, prefix+"agent")
	require.Error(t, err, out)
	assert.ElementsMatch(t, want, regexp.MustCompile(`agent\.go:\d+`).FindAllString(out, -1), out)

	out, _ = goVet(t, dir, "-fix", "-diff", prefix+"agent")
	for _, fix := range append(fixes, `"`+guardPath+`"`) {
		assert.Contains(t, out, fix)
	}

	out, err = goVet(t, dir, prefix+"reader")
	require.NoError(t, err, out)
	assert.Empty(t, out)
}

func TestGoVet(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/module.txtar")
	require.NoError(t, err)
	files, err := txtar.FS(archive)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	checkAgent(t, dir, "./", "+\tguardedxrpc.Wrap(&c)")
}

func TestGoVetWithTheRealIndigo(t *testing.T) {
	if os.Getenv("BSKYGUARD_TEST_LARGE") == "" {
		t.Skip("it vets all of indigo's dependencies; set BSKYGUARD_TEST_LARGE=1")
	}
	checkAgent(t, ".", "./testdata/real/", "guardedxrpc.Wrap(&xrpc.Client{Host: host})", "guardedxrpc.WrapAPI(c)")
}
