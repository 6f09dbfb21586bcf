package page_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
)

// asCommand makes this binary the command. Each run of that is a process of its own, with
// its own variables, so that tests can run side by side.
const asCommand = "PAGE_TEST_AS_COMMAND"

// untilEOF makes the command stop at the end of its input, so that no server outlives the tests.
const untilEOF = "PAGE_TEST_UNTIL_EOF"

// The tests wait for a condition, never for a time. patience is enough on a loaded machine.
const (
	patience   = 90 * time.Second
	checkEvery = 50 * time.Millisecond
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(runCommand(os.Args[1:]))
	}
	// The tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	m.Run()
}

func runCommand(args []string) int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if os.Getenv(untilEOF) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			cancel()
		}()
	}
	return command.Run(ctx, args, os.Stdin, os.Stdout, os.Stderr)
}

// A machine runs the command.
type machine struct {
	t   testing.TB
	env map[string]string // without BSKYGUARD_ before each name
}

// newMachine makes t a parallel test.
func newMachine(t *testing.T, home string) machine {
	t.Parallel()
	return machine{t, map[string]string{"HOME": home}}
}

func (m machine) command(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BSKYGUARD_") })
	cmd.Env = append(cmd.Env, asCommand+"=1", "GORACE=atexit_sleep_ms=0")
	for name, value := range m.env {
		cmd.Env = append(cmd.Env, "BSKYGUARD_"+name+"="+value)
	}
	return cmd
}

// run requires an exit code of the command, and returns all that it printed.
func (m machine) run(code int, input string, args ...string) string {
	m.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := m.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	err := cmd.Run()
	require.Equal(m.t, code, cmd.ProcessState.ExitCode(), "%v: %v: %s%s", args, err, &stdout, &stderr)
	return stdout.String() + stderr.String()
}

func (m machine) runJSON(into any, args ...string) {
	m.t.Helper()
	require.NoError(m.t, json.NewDecoder(strings.NewReader(m.run(0, "", append(args, "--json")...))).Decode(into))
}

// A server is a run of "bskyguard serve".
type server struct {
	URL, Owner, OwnerPassword string
	stop                      func()
}

func (m machine) startServer(args ...string) (s server) {
	var log bytes.Buffer
	cmd := m.command(append([]string{"serve", "--json"}, args...)...)
	cmd.Env, cmd.Stderr = append(cmd.Env, untilEOF+"=1"), &log
	stdin, err := cmd.StdinPipe()
	require.NoError(m.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, cmd.Start())
	s.stop = sync.OnceFunc(func() {
		stdin.Close()
		require.NoError(m.t, cmd.Wait(), "%s", &log)
	})
	m.t.Cleanup(s.stop)
	require.NoError(m.t, json.NewDecoder(stdout).Decode(&s))
	require.NotEmpty(m.t, s.Owner)
	return s
}

// newClient keeps no connection, since one that was never used would hold up a server's stop.
func newClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}
