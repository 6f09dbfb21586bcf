package main

import (
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestTenPostsWhoseFirstResponseIsLost(t *testing.T) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		require.Equal(t, 20, storedOfTen(t, hosts.Home, func(*xrpc.Client) {}), "bare indigo")
		require.Equal(t, 10, storedOfTen(t, hosts.Home, func(c *xrpc.Client) {
			guardedxrpc.Wrap(c, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgerfile.Memory()))
		}), "guarded")
	})
}

// storedOfTen posts at once, so that indigo's waits before it retries overlap.
func storedOfTen(t *testing.T, host string, prepare func(*xrpc.Client)) int {
	agent, err := testbed.SignUp(t.Context(), host, "agent")
	require.NoError(t, err)
	var seen sync.Map
	proxy, err := testbed.Proxy(host, func(r *http.Request) testbed.Fault {
		if r.Method == http.MethodPost {
			if _, again := seen.LoadOrStore(r.Header.Get("Post"), true); !again {
				return testbed.LoseResponse
			}
		}
		return testbed.Pass
	})
	require.NoError(t, err)
	defer proxy.Close()

	var g errgroup.Group
	for n := range 10 {
		text := strconv.Itoa(n)
		c := &xrpc.Client{Host: proxy.URL, Auth: &agent.Auth, Headers: map[string]string{"Post": text}}
		prepare(c)
		g.Go(func() error {
			_, err := atproto.RepoCreateRecord(t.Context(), c, &atproto.RepoCreateRecord_Input{
				Repo: agent.Auth.Did, Collection: posts,
				Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}},
			})
			return err
		})
	}
	require.NoError(t, g.Wait())
	records, err := agent.Records(t.Context(), posts)
	require.NoError(t, err)
	return len(records)
}
