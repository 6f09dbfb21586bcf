package guardedxrpc_test

import (
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestValidateFalseDoesNotReachThePDSWithAPost(t *testing.T) {
	w := newWorld(t)
	_, err := atproto.RepoCreateRecord(w.ctx, w.client(guardedxrpc.AutoSeal()), &atproto.RepoCreateRecord_Input{
		Repo: w.agent.DID.String(), Collection: posts, Record: &lexutil.LexiconTypeDecoder{Val: post("Hello.")}, Validate: new(false),
	})
	require.NoError(t, err)
	require.Equal(t, []string{"Hello."}, w.texts())
	for _, r := range w.pds.Requests() {
		require.NotContains(t, string(r.Body), `"validate"`)
	}
}
