package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
)

// AgentPassword is what an agent logs in to a [Gateway] with.
const AgentPassword = "the-agent-s-own-password"

// Build builds the command in dir, and returns its path.
func Build(ctx context.Context, dir string) (string, error) {
	program := filepath.Join(dir, "bskyguard")
	if out, err := exec.CommandContext(ctx, "go", "build", "-ldflags=-s", "-o", program, "github.com/bskyguard/bskyguard/cmd/bskyguard").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the command: %w: %s", err, out)
	}
	return program, nil
}

// A Setup is how to run the command for one account.
type Setup struct {
	Program                    string
	Host, Identifier, Password string
	Ledger, Sessions           string
	Env                        []string // further variables, which win
}

// Command returns the command with s in its environment.
func (s Setup) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.Program, args...)
	cmd.Env = append(append(os.Environ(),
		"BSKYGUARD_HOST="+s.Host, "BSKYGUARD_IDENTIFIER="+s.Identifier, "BSKYGUARD_PASSWORD="+s.Password,
		"BSKYGUARD_AGENT_PASSWORD="+AgentPassword, "BSKYGUARD_OWNER_PASSWORD=", "BSKYGUARD_PLC=",
		"BSKYGUARD_LEDGER="+s.Ledger, "BSKYGUARD_SESSIONS="+s.Sessions, "BSKYGUARD_HOME="+s.Sessions, "GORACE=atexit_sleep_ms=0",
	), s.Env...)
	return cmd
}

// A Gateway is a process of "bskyguard serve".
type Gateway struct {
	URL, MCP, Owner string
	Process         *os.Process

	identifier string
	log        lockedBuffer
	wait       func() error
}

// Serve starts a gateway on a free port, and returns once it listens. It is
// killed when ctx ends.
func (s Setup) Serve(ctx context.Context, args ...string) (*Gateway, error) {
	cmd := s.Command(ctx, append([]string{"serve", "--json", "--addr", ":0"}, args...)...)
	g := &Gateway{identifier: s.Identifier, wait: sync.OnceValue(cmd.Wait)}
	cmd.Stderr = &g.log
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	g.Process = cmd.Process
	if json.NewDecoder(out).Decode(g) != nil || g.URL == "" {
		err := g.wait()
		return nil, fmt.Errorf("the gateway did not start: %w: %s", err, g.Log())
	}
	return g, nil
}

// LogIn returns a plain indigo client, logged in as the agent. It never retries.
func (g *Gateway) LogIn(ctx context.Context) (*xrpc.Client, error) {
	//bskyguard:unguarded the gateway is its guard
	c := &xrpc.Client{Host: g.URL, Client: &http.Client{Transport: new(http.Transport)}}
	out, err := atproto.ServerCreateSession(ctx, c, &atproto.ServerCreateSession_Input{Identifier: g.identifier, Password: AgentPassword})
	if err != nil {
		return nil, err
	}
	c.Auth = &xrpc.AuthInfo{AccessJwt: out.AccessJwt, RefreshJwt: out.RefreshJwt, Did: out.Did, Handle: out.Handle}
	return c, nil
}

// Stop sends SIGTERM, and returns the error of the process once it has ended.
func (g *Gateway) Stop() error {
	_ = g.Process.Signal(syscall.SIGTERM) // If it has ended, wait says how.
	return g.wait()
}

// Kill sends SIGKILL, and waits for the process to end.
func (g *Gateway) Kill() {
	_, _ = g.Process.Kill(), g.wait()
}

// Log returns what the process has written to standard error.
func (g *Gateway) Log() string {
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	return g.log.buffer.String()
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}
