package main_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
)

// firstLine runs a command until the test ends, and returns its first line.
func firstLine(t *testing.T, args ...string) string {
	ctx, interrupt := context.WithCancel(context.Background())
	r, w := io.Pipe()
	code := make(chan int, 1)
	go func() {
		defer w.Close()
		code <- command.Run(ctx, args, nil, w, t.Output())
	}()
	t.Cleanup(func() {
		interrupt()
		_, _ = io.Copy(io.Discard, r)
		assert.Zero(t, <-code)
	})
	line, err := bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	return line
}

func TestMockListensOnLoopback(t *testing.T) {
	for _, args := range [][]string{nil, {"--addr", ":0"}, {"--addr", "127.0.0.1:0", "--account", "agent.test"}} {
		assert.Regexp(t, `^http://127\.0\.0\.1:\d+\n$`, firstLine(t, append([]string{"mockpds"}, args...)...))
	}
}

func TestMockSeedsAStoryToSendTo(t *testing.T) {
	var seeded struct {
		URL      string
		Accounts []struct{ Handle, Password string }
		Posts    []struct{ URI, Text string }
	}
	line := firstLine(t, "mockpds", "--json", "--account", "@Agent.test", "--bot", "echo.test", "--post", "reader.test=Why Go, of all things?", "--post", "echo.test=Great post!")
	require.NoError(t, json.Unmarshal([]byte(line), &seeded))
	require.Len(t, seeded.Accounts, 3)
	assert.Equal(t, "Why Go, of all things?", seeded.Posts[0].Text)

	t.Setenv("BSKYGUARD_HOST", seeded.URL+"/")
	t.Setenv("BSKYGUARD_IDENTIFIER", "@"+seeded.Accounts[0].Handle)
	t.Setenv("BSKYGUARD_PASSWORD", seeded.Accounts[0].Password)
	t.Setenv("BSKYGUARD_LEDGER", filepath.Join(t.TempDir(), "ledger.jsonl"))
	t.Setenv("BSKYGUARD_SESSIONS", t.TempDir())
	for i, want := range []struct {
		code   int
		output string
	}{{0, "1 of 1 sent"}, {3, "known bot"}} {
		var out strings.Builder
		plan := strings.NewReader(`{"kind":"reply","parent":"` + seeded.Posts[i].URI + `","text":"It is small."}`)
		assert.Equal(t, want.code, command.Run(t.Context(), []string{"send", "-"}, plan, &out, t.Output()))
		assert.Contains(t, out.String(), want.output)
	}
}

func TestMockPrintsAnAppPasswordThatHasAccessToMessages(t *testing.T) {
	var seeded struct {
		URL      string
		Accounts []struct{ AppPassword string }
	}
	line := firstLine(t, "mockpds", "--json", "--account", "agent.test", "--account", "reader.test", "--post", "reader.test=Hello.")
	require.NoError(t, json.Unmarshal([]byte(line), &seeded))
	require.Len(t, seeded.Accounts, 2)
	t.Setenv("BSKYGUARD_HOME", t.TempDir())
	t.Setenv("BSKYGUARD_PASSWORD", seeded.Accounts[0].AppPassword)
	require.Zero(t, command.Run(t.Context(), []string{"setup", "agent.test", "--host", seeded.URL, "--json"}, nil, io.Discard, t.Output()))

	c, err := atclient.LoginWithPasswordHost(t.Context(), seeded.URL, "agent.test", seeded.Accounts[0].AppPassword, "", nil)
	require.NoError(t, err)
	assert.NoError(t, c.WithService("did:web:api.bsky.chat#bsky_chat").Get(t.Context(), "chat.bsky.convo.listConvos", nil, nil))
}
