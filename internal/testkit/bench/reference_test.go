package bench_test

import (
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// BenchmarkPost compares one guarded post, sent in each of the three ways, with
// the same post through bare indigo.
func BenchmarkPost(b *testing.B) {
	agent := signUp(b, reference(b).Home, "agent")
	bareClient, client := agent.Client(), guard(agent.Client(), open(b, tempPath(b)))
	var a author
	bare := side{"bare", ready(func() { require.NoError(b, create(b.Context(), bareClient, a.text(), nil)) })}
	warm(200, bare)

	run := func(name string, post func(b *testing.B, text string)) {
		b.Run(name, func(b *testing.B) {
			guarded := side{"guarded", ready(func() { post(b, a.text()) })}
			warm(20, guarded, bare)
			compare(b, guarded, bare)
		})
	}
	run("AutoSeal", func(b *testing.B, text string) {
		require.NoError(b, create(b.Context(), client, text, nil))
	})
	run("Seal", func(b *testing.B, text string) {
		batch, err := guardedxrpc.Seal(b.Context(), client, batchctx.Post(text))
		require.NoError(b, err)
		require.NoError(b, create(batchctx.NewContext(b.Context(), batch), client, text, nil))
	})
	run("Send", func(b *testing.B, text string) { send(b, client, batchctx.Post(text)) })
}

func reference(b *testing.B) testbed.Hosts {
	hosts, ok := testbed.Reference()
	if !ok {
		b.Skip("no reference PDS; run scripts/bench")
	}
	return hosts
}

func signUp(b *testing.B, host, name string) *testbed.Account {
	account, err := testbed.SignUp(b.Context(), host, name)
	require.NoError(b, err)
	_, err = atproto.RepoCreateRecord(b.Context(), account.Client(), &atproto.RepoCreateRecord_Input{
		Repo: account.Auth.Did, Collection: "app.bsky.actor.profile", Rkey: new("self"),
		Record: &lexutil.LexiconTypeDecoder{Val: &bsky.ActorProfile{DisplayName: &name}},
	})
	require.NoError(b, err)
	return account
}

// An audience is readers on a real PDS. They are replaced before the loop guard
// would stop the agent from answering them.
type audience struct {
	host    string
	size    int
	readers []*testbed.Account
	rounds  int
}

// posts returns a new post by each reader, once the AppView has indexed them.
func (a *audience) posts(b *testing.B) (posts []*atproto.RepoStrongRef) {
	if a.rounds++; a.rounds%30 == 1 {
		a.readers = nil
		for range a.size {
			a.readers = append(a.readers, signUp(b, a.host, "reader"))
		}
	}
	for _, reader := range a.readers {
		post, err := reader.Post(b.Context(), "Why is my build slow?", nil)
		require.NoError(b, err)
		posts = append(posts, post)
	}
	require.NoError(b, reference(b).Indexed(b.Context()))
	return posts
}
