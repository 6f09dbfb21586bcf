package mockpds_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/repo"
	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/ipfs/go-cid"
	"github.com/ipld/go-car"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

func TestEachGetRepoSinceTheLastAddsUpToTheRepo(t *testing.T) {
	agent := mockpds.NewServer(mockpds.WithClock(new(clock).now)).Account("agent.test")
	client, random, store := agent.Client(), rand.New(rand.NewPCG(1, 0)), repo.NewTinyBlockstore()
	for i := range 300 {
		agent.Post(fmt.Sprint("first ", i))
	}
	since := ""
	for round := range 40 {
		for range 3 {
			if stored := agent.Posts(); random.IntN(2) == 0 {
				agent.Delete(stored[random.IntN(len(stored))])
			} else {
				agent.Post(fmt.Sprint(random.IntN(10))) // Some are equal, and share a block.
			}
		}
		file, err := atproto.SyncGetRepo(t.Context(), client, agent.DID.String(), since)
		require.NoError(t, err)
		if round > 0 {
			require.Less(t, len(file), 12_000, "only what changed")
		}
		header, err := car.LoadCar(t.Context(), store, bytes.NewReader(file))
		require.NoError(t, err)
		signed, err := store.Get(t.Context(), header.Roots[0])
		require.NoError(t, err)
		var commit repo.Commit
		require.NoError(t, commit.UnmarshalCBOR(bytes.NewReader(signed.RawData())))
		since = commit.Rev

		want, got := map[string]cid.Cid{}, map[string]cid.Cid{}
		for _, r := range agent.Posts() {
			want[strings.TrimPrefix(r.URI, "at://"+agent.DID.String()+"/")] = cid.MustParse(r.CID)
		}
		tree, err := mst.LoadTreeFromStore(t.Context(), store, commit.Data)
		require.NoError(t, err)
		require.NoError(t, tree.WriteToMap(got))
		require.Equal(t, want, got)
		for _, id := range got {
			_, err := store.Get(t.Context(), id)
			require.NoError(t, err)
		}
	}
}
