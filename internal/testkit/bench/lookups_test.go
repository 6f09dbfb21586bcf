package bench_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestLookupsAreConcurrentAndBounded(t *testing.T) {
	t.Run("in batches", func(t *testing.T) {
		lookupsTake(t, 3, "200 posts in 8 requests at once, the account's own label, then the write")
	})
	t.Run("one by one", func(t *testing.T) {
		lookupsTake(t, 1+400/8+2, "8 requests that find no AppView, 400 records and a label 8 at a time, then the write", mockpds.WithoutAppView())
	})
}

func lookupsTake(t *testing.T, rounds int, why string, opts ...mockpds.Option) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(opts...)
		var waiting, most atomic.Int64
		client := s.client()
		client.Client.Transport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
			// In the bubble, time passes only once every lookup that may start has.
			waiting.Add(1)
			time.Sleep(time.Millisecond)
			n := waiting.Add(-1) + 1
			for seen := most.Load(); n > seen && !most.CompareAndSwap(seen, n); {
				seen = most.Load()
			}
			return s.pds.RoundTrip(r)
		})

		start := time.Now()
		send(t, guard(client, ledgerfile.Memory()), new(author).replies(s.posts(200))...)

		require.EqualValues(t, 8, most.Load(), "requests in flight")
		require.Equal(t, time.Duration(rounds)*time.Millisecond, time.Since(start), why)
		require.Len(t, s.agent().Posts(), 200)
	})
}

func TestEachLookupIsAskedOnce(t *testing.T) {
	s, a := newStage(), author{}
	friend := s.reader()
	var items []batchctx.Item
	for range 10 {
		reader := s.reader()
		first, second := reader.Post("Why?"), reader.Post("How?")
		byHandle := "https://bsky.app/profile/" + reader.Handle + "/post/" + first.URI[len(first.URI)-13:]
		items = append(items,
			batchctx.Reply(first.URI, a.text()),
			batchctx.Reply(byHandle, a.text()),
			batchctx.Reply(second.URI, "@"+friend.Handle+" knows"))
	}

	send(t, guard(s.client(), ledgerfile.Memory()), items...)

	methods, asked := map[string]int{}, map[string]bool{}
	for _, r := range s.pds.Requests() {
		question := r.Method + "?" + r.Query.Encode()
		require.False(t, asked[question], "%s was asked twice", question)
		asked[question] = true
		methods[r.Method]++
	}
	require.Equal(t, map[string]int{
		"app.bsky.feed.getPosts":             1, // 20 parents, with their authors
		"app.bsky.actor.getProfiles":         1, // the friend
		"com.atproto.repo.listRecords":       1, // the account's own label
		"com.atproto.identity.resolveHandle": 11,
		"com.atproto.repo.applyWrites":       1,
	}, methods)
	require.Len(t, s.agent().Posts(), 30)
}

// BenchmarkLookups compares Seal of 200 replies with Seal of 20, each to a
// different author and with nothing looked up yet.
func BenchmarkLookups(b *testing.B) {
	run := func(b *testing.B, client func() *xrpc.Client, parents []*atproto.RepoStrongRef) {
		ledger, a := open(b, tempPath(b)), author{}
		seal := func(n int) side {
			return side{fmt.Sprint(n, "-items"), func() func() {
				c, items := guard(client(), ledger), a.replies(parents[:n])
				return func() {
					_, err := guardedxrpc.Seal(b.Context(), c, items...)
					require.NoError(b, err)
				}
			}}
		}
		warm(3, seal(200), seal(20))
		compare(b, seal(200), seal(20))
	}
	b.Run("reference", func(b *testing.B) {
		readers := audience{host: reference(b).Home, size: 200}
		run(b, signUp(b, readers.host, "agent").Client, readers.posts(b))
	})
	b.Run("mock", func(b *testing.B) {
		s := newStage()
		run(b, s.client, s.posts(200))
	})
}
