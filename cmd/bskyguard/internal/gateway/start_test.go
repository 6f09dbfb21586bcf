package gateway_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

func TestItWillNotStart(t *testing.T) {
	s := newShop(t)
	for want, c := range map[string]struct{ env, flag string }{
		`set \$BSKYGUARD_AGENT_PASSWORD`:                                {env: "BSKYGUARD_AGENT_PASSWORD= "},
		`\$BSKYGUARD_PASSWORD and \$BSKYGUARD_AGENT_PASSWORD are equal`: {env: "BSKYGUARD_AGENT_PASSWORD=" + s.Password},
		`\$BSKYGUARD_PASSWORD and \$BSKYGUARD_OWNER_PASSWORD are equal`: {env: "BSKYGUARD_OWNER_PASSWORD=" + s.Password},
		`AGENT_PASSWORD and \$BSKYGUARD_OWNER_PASSWORD are equal`:       {env: "BSKYGUARD_OWNER_PASSWORD=" + testbed.AgentPassword},
		`set \$BSKYGUARD_HOST`:                                          {env: "BSKYGUARD_HOST="},
		`line 2.*approve`:                                               {flag: policy(t, "expiry = \"1h\"\napprove = \"all\"")},
		`line 1.*not a DID and a service's ID`:                          {flag: policy(t, `services = ["https://feeds.test"]`)},
		`--addr takes HOST:PORT`:                                        {flag: "--addr=8080"},
	} {
		s.Env = []string{c.env}
		_, err := s.Serve(inTime(t), strings.Fields(c.flag)...)
		exit, ok := errors.AsType[*exec.ExitError](err)
		require.True(t, ok, "%s: %v", want, err)
		assert.Equal(t, 2, exit.ExitCode())
		assert.Regexp(t, want, err.Error())
	}
	assert.Empty(t, s.pds.Requests())
	assert.NoFileExists(t, s.Ledger)

	s.Env, s.Password = nil, "not-the-password"
	_, err := s.Serve(inTime(t))
	require.ErrorContains(t, err, "exit status 1")
	assert.Len(t, s.requests(createSession), 1)
}

func TestAnAddressWithNoHostIsLoopback(t *testing.T) {
	a := newShop(t).serve()
	assert.Regexp(t, `^http://127\.0\.0\.1:\d+$`, a.URL)
	assert.Equal(t, a.URL+"/mcp", a.MCP)
}

func TestTheDemoNeedsNothingAndItsCurlLineWorks(t *testing.T) {
	s := newShop(t)
	s.Env = []string{"BSKYGUARD_AGENT_PASSWORD=", "TMPDIR=" + t.TempDir()}
	cmd := s.Command(inTime(t), "serve", "--demo")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var printed string
	for lines := bufio.NewScanner(out); !strings.Contains(printed, "curl") && lines.Scan(); {
		printed += lines.Text() + "\n"
	}
	assert.Regexp(t, `Owner's password +\w{20}`, printed)
	curl := regexp.MustCompile(`curl (\S+)/mcp -H "Authorization: Bearer (\w+)" -H '(.*): (.*)' -H '(.*): (.*)' -d '(.*)'`).FindStringSubmatch(printed)
	require.NotNil(t, curl, printed)
	a := &agent{Gateway: &testbed.Gateway{URL: curl[1]}, t: t, token: curl[2]}
	assert.Contains(t, a.post("/mcp", curl[7], curl[3:7]...).body, `"state":"awaiting_approval"`)
	is(t, "200", a.logIn("teashop.test", curl[2]))

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait())
	assert.Empty(t, s.pds.Requests(), "the account in the environment is left alone")
	assert.NoFileExists(t, s.Ledger)
	left, err := os.ReadDir(strings.TrimPrefix(s.Env[1], "TMPDIR="))
	require.NoError(t, err)
	assert.Empty(t, left)
}
