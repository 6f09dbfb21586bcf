package bench_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// BenchmarkIdleAccounts measures one serve with 50 accounts, its page and a URL to notify,
// while no agent calls. Two minutes take in two checks of each login.
func BenchmarkIdleAccounts(b *testing.B) {
	const accounts, idle = 50, 2 * time.Minute
	host := reference(b).Home
	program, err := testbed.Build(b.Context(), b.TempDir())
	require.NoError(b, err)
	s := testbed.Setup{Program: program, Sessions: b.TempDir()}
	for range accounts {
		account := signUp(b, host, "shop")
		made, err := atproto.ServerCreateAppPassword(b.Context(), account.Client(), &atproto.ServerCreateAppPassword_Input{Name: "bskyguard"})
		require.NoError(b, err)
		s.Password = made.Password
		out, err := s.Command(b.Context(), "setup", account.Auth.Handle, "--host", host, "--json").CombinedOutput()
		require.NoError(b, err, "%s", out)
	}
	g, err := s.Serve(b.Context(), "--owner-addr=:0", "--notify=logger://")
	require.NoError(b, err)
	b.Cleanup(g.Kill)
	// The start does not wait for every login.
	require.Eventually(b, func() bool { return strings.Count(g.Log(), `"msg":"serving"`) == accounts }, 2*time.Minute, time.Second)

	for b.Loop() {
		before := processorTime(b, g.Process.Pid)
		time.Sleep(idle)
		b.ReportMetric(100*(processorTime(b, g.Process.Pid)-before).Seconds()/idle.Seconds(), "%-of-a-core")
		b.ReportMetric(resident(b, g.Process.Pid), "resident-MB")
	}
	require.NotContains(b, g.Log(), "login failed")
}

// processorTime returns what a process has used, in user and system mode.
func processorTime(b *testing.B, pid int) (used time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		b.Skip("it needs Linux's /proc")
	}
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, err := strconv.Atoi(field)
		require.NoError(b, err)
		used += time.Duration(ticks) * 10 * time.Millisecond
	}
	return used
}
