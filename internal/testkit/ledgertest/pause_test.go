package ledgertest_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestAPauseOfOneAccountStopsItsWritesAndItsExpiryAlone(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, l, pds := t.Context(), open(), mockpds.NewServer()
		shop, cafe := pds.Account("shop.test"), pds.Account("cafe.test")
		batches := map[*mockpds.Account]string{}
		for _, a := range []*mockpds.Account{shop, cafe} {
			r, err := ledgertest.Guard(a.Client(), l, guardedxrpc.RequireApproval()).Send(ctx, batchctx.Post("Approved."))
			require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
			require.NoError(t, l.Approve(ctx, r.Batch, "owner"))
			batches[a] = r.Batch
		}
		require.NoError(t, open().PauseAccount(ctx, shop.DID, "owner", "it is talking nonsense"))
		require.NoError(t, l.Pause(ctx, "owner", "all of them"))
		require.NoError(t, l.Unpause(ctx, "owner"))

		_, err := ledgertest.Guard(shop.Client(), l).Send(ctx, batchctx.Post("Runaway."))
		require.ErrorIs(t, err, guardedxrpc.ErrPaused)
		_, err = ledgertest.Guard(cafe.Client(), l).Send(ctx, batchctx.Post("Open as usual."))
		require.NoError(t, err)
		assert.Empty(t, shop.Posts())
		assert.Len(t, cafe.Posts(), 1)

		l.SetClock(func() time.Time { return time.Now().Add(72 * time.Hour) })
		assert.Equal(t, []ledgerfile.State{ledgerfile.Expired}, ledgertest.States(t, l, batches[cafe]))
		busy, err := l.BusyAccounts(ctx)
		require.NoError(t, err)
		assert.Contains(t, busy, shop.DID)
		for _, state := range []ledgerfile.State{"", ledgerfile.Ready} {
			var listed []syntax.DID
			for r, err := range l.Newest(ctx, ledgerfile.Filter{Account: shop.DID, State: state}) {
				require.NoError(t, err)
				listed = append(listed, r.Account)
			}
			assert.Equal(t, []syntax.DID{shop.DID}, slices.Compact(listed))
		}

		require.NoError(t, l.UnpauseAccount(ctx, shop.DID, "owner"))
		_, err = ledgertest.Guard(shop.Client(), l).ResumeAll(ctx)
		require.NoError(t, err)
		require.Len(t, shop.Posts(), 1)
		assert.Equal(t, "Approved.", shop.Posts()[0].Text())
	})
}

func TestAPauseOfOneAccountOutlastsUpkeep(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		ctx, l, story := t.Context(), ledgertest.Open(t, location), ledgertest.NewStory(t)
		require.NoError(t, story.Post(t, l, "To be archived."))
		for n := range 2 {
			require.NoError(t, l.PauseAccount(ctx, ledgertest.DID(n), "owner", "looking into it"))
		}
		require.NoError(t, l.UnpauseAccount(ctx, ledgertest.DID(0), "owner"))
		stillHolds := func(l *ledgerfile.Ledger) {
			pauses, err := l.Pauses(ctx)
			require.NoError(t, err)
			require.Len(t, pauses, 1)
			assert.Equal(t, ledgertest.DID(1), pauses[0].Account)
		}

		l.SetClock(func() time.Time { return time.Now().AddDate(1, 0, 0) })
		_, err := l.Compact(ctx, time.Now().AddDate(0, 1, 0), filepath.Join(t.TempDir(), "archive.db"), ledgerfile.UpkeepOptions{})
		require.NoError(t, err)
		stillHolds(l)

		path := ledgertest.File(t)
		copied, err := ledgerfile.Open(path)
		require.NoError(t, err)
		_, err = ledgerfile.Copy(ctx, copied, l)
		require.NoError(t, err)
		stillHolds(copied)
		require.NoError(t, copied.Close())

		_, err = ledgerfile.Repair(ctx, path)
		require.NoError(t, err)
		stillHolds(ledgertest.Open(t, path))
	})
}
