package page_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
)

// The tests wait for a condition, never for a time. patience is enough on a loaded machine.
const (
	patience   = 5 * time.Minute
	checkEvery = 50 * time.Millisecond
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	m.Run()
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

// environment is held while the process has one machine's variables. The command reads
// them as it starts, so tests can run side by side in this process.
var environment sync.Mutex

// enter gives the process m's variables until leave is called.
func (m machine) enter() (leave func()) {
	environment.Lock()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "BSKYGUARD_") {
			assert.NoError(m.t, os.Unsetenv(name))
		}
	}
	for name, value := range m.env {
		assert.NoError(m.t, os.Setenv("BSKYGUARD_"+name, value))
	}
	return environment.Unlock
}

// run requires an exit code of the command, and returns all that it printed.
func (m machine) run(code int, input string, args ...string) string {
	m.t.Helper()
	defer m.enter()()
	var stdout, stderr bytes.Buffer
	require.Equal(m.t, code, command.Run(m.t.Context(), args, strings.NewReader(input), &stdout, &stderr), "%v: %s%s", args, &stdout, &stderr)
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
	defer m.enter()()
	ctx, cancel := context.WithCancel(context.Background())
	stdout, printed := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- command.Run(ctx, append([]string{"serve", "--json"}, args...), nil, printed, m.t.Output())
		printed.Close()
	}()
	s.stop = sync.OnceFunc(func() {
		cancel()
		require.Zero(m.t, <-code)
	})
	m.t.Cleanup(s.stop)
	require.NoError(m.t, json.NewDecoder(stdout).Decode(&s))
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	require.NotEmpty(m.t, s.Owner)
	return s
}

// newClient keeps no connection, since one that was never used would hold up a server's stop.
func newClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}
