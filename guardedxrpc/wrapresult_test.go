package guardedxrpc_test

import (
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestWrapAPIResult(t *testing.T) {
	pds := mockpds.New(t)
	agent := pds.Account("agent.test")
	ctx, host, handle, password := t.Context(), pds.URL(), agent.Handle, agent.Password
	hello := &atproto.RepoCreateRecord_Input{
		Repo: handle, Collection: "app.bsky.feed.post",
		Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: "Hello.", CreatedAt: syntax.DatetimeNow().String()}},
	}

	t.Run("guards the client", func(t *testing.T) {
		api, err := guardedxrpc.WrapAPIResult(guardedxrpc.WithLedger(ledgerfile.Memory()))(atclient.LoginWithPasswordHost(ctx, host, handle, password, "", nil))
		require.NoError(t, err)
		_, err = atproto.RepoCreateRecord(ctx, api, hello)
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		require.Empty(t, agent.Posts())
	})

	t.Run("applies the options", func(t *testing.T) {
		opts := []guardedxrpc.Option{guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgerfile.Memory())}
		api, err := guardedxrpc.WrapAPIResult(opts...)(atclient.LoginWithPasswordHost(ctx, host, handle, password, "", nil))
		require.NoError(t, err)
		_, err = atproto.RepoCreateRecord(ctx, api, hello)
		require.NoError(t, err)
		require.Len(t, agent.Posts(), 1)
	})

	t.Run("hands back a failure unchanged", func(t *testing.T) {
		none, failure := atclient.LoginWithPasswordHost(ctx, host, handle, "wrong", "", nil)
		require.Error(t, failure)
		api, err := guardedxrpc.WrapAPIResult()(none, failure)
		require.Same(t, failure, err)
		require.Nil(t, api)
	})
}
