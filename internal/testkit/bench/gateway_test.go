package bench_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// serve runs the command as a gateway for account, on a ledger file and under the
// default policy. Only the write limits are raised.
func serve(b *testing.B, account *testbed.Account) *testbed.Gateway {
	program, err := testbed.Build(b.Context(), b.TempDir())
	require.NoError(b, err)
	g, err := testbed.Setup{
		Program: program, Host: account.Host, Identifier: account.Auth.Handle, Password: account.Password, Ledger: tempPath(b), Sessions: b.TempDir(),
	}.Serve(b.Context(), "--hourly-points=1000000000", "--daily-points=1000000000")
	require.NoError(b, err)
	b.Cleanup(g.Kill)
	return g
}

func logIn(b *testing.B, g *testbed.Gateway) *xrpc.Client {
	c, err := g.LogIn(b.Context())
	require.NoError(b, err)
	return c
}

// BenchmarkGatewayPost compares a post through the gateway with one straight to
// the PDS.
func BenchmarkGatewayPost(b *testing.B) {
	agent := signUp(b, reference(b).Home, "agent")
	var a author
	post := func(name string, c *xrpc.Client) side {
		return side{name, ready(func() { require.NoError(b, create(b.Context(), c, a.text(), nil)) })}
	}
	gateway, bare := post("gateway", logIn(b, serve(b, agent))), post("bare", agent.Client())
	warm(100, gateway, bare)
	compare(b, gateway, bare)
}

// BenchmarkGatewayRead compares a read through the gateway with one through a
// bare reverse proxy: of one record, which is the PDS's quickest answer, and of a
// page of them.
func BenchmarkGatewayRead(b *testing.B) {
	agent := signUp(b, reference(b).Home, "agent")
	var a author
	var uri syntax.ATURI
	for range 50 {
		post, err := agent.Post(b.Context(), a.text(), nil)
		require.NoError(b, err)
		uri = syntax.ATURI(post.Uri)
	}
	throughGateway, throughProxy := logIn(b, serve(b, agent)), agent.Client()
	throughProxy.Host = bareProxy(b, agent.Host)

	run := func(name, method string, params map[string]any) {
		params["repo"], params["collection"] = agent.Auth.Did, uri.Collection().String()
		b.Run(name, func(b *testing.B) {
			read := func(name string, c *xrpc.Client) side {
				return side{name, ready(func() { require.NoError(b, c.Do(b.Context(), xrpc.Query, "", method, params, nil, new(bytes.Buffer))) })}
			}
			gateway, proxy := read("gateway", throughGateway), read("proxy", throughProxy)
			warm(500, gateway, proxy)
			compare(b, gateway, proxy)
		})
	}
	run("record", "com.atproto.repo.getRecord", map[string]any{"rkey": uri.RecordKey().String()})
	run("page", "com.atproto.repo.listRecords", map[string]any{"limit": 50})
}

func bareProxy(b *testing.B, target string) (url string) {
	program := filepath.Join(b.TempDir(), "bareproxy")
	built, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "./bareproxy").CombinedOutput()
	require.NoError(b, err, "%s", built)
	cmd := exec.CommandContext(b.Context(), program, target)
	out, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // The context has killed it.
	_, err = fmt.Fscanln(out, &url)
	require.NoError(b, err)
	return url
}

// BenchmarkGatewayMemory has 64 clients make 1,000,000 requests, of which one in 50
// is a post, and reports the gateway's resident memory after each 50,000. Memory
// rises for the first 200,000, so a shorter run cannot show that it levels off.
func BenchmarkGatewayMemory(b *testing.B) {
	const clients, rounds, perRound = 64, 20, 50_000
	agent := signUp(b, reference(b).Home, "agent")
	for b.Loop() {
		g := serve(b, agent)
		var sessions [clients]*xrpc.Client
		for i := range sessions {
			sessions[i] = logIn(b, g)
		}
		for round := range rounds {
			var all errgroup.Group
			for i, c := range sessions {
				all.Go(func() (err error) {
					for n := i; n < perRound && err == nil; n += clients {
						if n%50 == 0 {
							a := author{written: round*perRound + n}
							err = create(b.Context(), c, a.text(), nil)
						} else {
							_, err = atproto.RepoGetRecord(b.Context(), c, "", "app.bsky.actor.profile", agent.Auth.Did, "self")
						}
					}
					return err
				})
			}
			require.NoError(b, all.Wait())
			b.ReportMetric(resident(b, g.Process.Pid), fmt.Sprintf("MB-after-%dk", (round+1)*perRound/1000))
		}
	}
}

// resident returns the megabytes of a process that are in memory.
func resident(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		b.Skip("it needs Linux's /proc")
	}
	kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return kilobytes * 1024 / 1e6
}
