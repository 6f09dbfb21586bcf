package bench_test

import (
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// BenchmarkReplies compares Send of 20 replies with indigo's 20 calls.
func BenchmarkReplies(b *testing.B) {
	r := newReplying(b, 20)
	r.compare(b, r.bySend(), r.bare())
}

// BenchmarkReply is the case with no batch to spread the lookup over. Its limit is
// the least that a guard could do: one lookup, and the write.
func BenchmarkReply(b *testing.B) {
	run := func(name string, subject, base func(*replying) side) {
		b.Run(name, func(b *testing.B) {
			r := newReplying(b, 1)
			r.compare(b, subject(r), base(r))
		})
	}
	run("AutoSeal-to-limit", (*replying).byAutoSeal, (*replying).limit)
	run("Send-to-limit", (*replying).bySend, (*replying).limit)
	run("AutoSeal-to-bare", (*replying).byAutoSeal, (*replying).bare)
}

// replying is an agent that answers new posts by different authors on another PDS.
type replying struct {
	*testing.B
	hosts   testbed.Hosts
	agent   *testbed.Account
	ledger  *ledgerfile.Ledger
	readers audience
	author  author
}

func newReplying(b *testing.B, authors int) *replying {
	hosts := reference(b)
	return &replying{B: b, hosts: hosts, agent: signUp(b, hosts.Home, "agent"), ledger: open(b, tempPath(b)), readers: audience{host: hosts.Away, size: authors}}
}

func (r *replying) compare(b *testing.B, subject, base side) {
	warm(5, subject, base)
	compare(b, subject, base)
}

// side lets the index go idle before the work, since it shares the servers' process.
func (r *replying) side(name string, prepare func(parents []*atproto.RepoStrongRef) (work func())) side {
	return side{name, func() func() {
		parents := r.readers.posts(r.B)
		require.NoError(r, r.hosts.Indexed(r.Context()))
		return prepare(parents)
	}}
}

// The guarded sides build a new client each time, so nothing is cached.
func (r *replying) bySend() side {
	return r.side("guarded", func(parents []*atproto.RepoStrongRef) func() {
		client, items := guard(r.agent.Client(), r.ledger), r.author.replies(parents)
		return func() { send(r, client, items...) }
	})
}

func (r *replying) byAutoSeal() side {
	return r.side("guarded", func(parents []*atproto.RepoStrongRef) func() {
		client, text := guard(r.agent.Client(), r.ledger), r.author.text()
		return func() { require.NoError(r, create(r.Context(), client, text, parents[0])) }
	})
}

// bare is handed the strong refs, and looks nothing up.
func (r *replying) bare() side {
	return r.side("bare", func(parents []*atproto.RepoStrongRef) func() {
		return func() {
			for _, parent := range parents {
				require.NoError(r, create(r.Context(), r.agent.Client(), r.author.text(), parent))
			}
		}
	})
}

func (r *replying) limit() side {
	return r.side("limit", func(parents []*atproto.RepoStrongRef) func() {
		return func() {
			_, err := bsky.FeedGetPosts(r.Context(), r.agent.Client(), []string{parents[0].Uri})
			require.NoError(r, err)
			require.NoError(r, create(r.Context(), r.agent.Client(), r.author.text(), parents[0]))
		}
	})
}
