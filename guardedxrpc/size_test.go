package guardedxrpc_test

import (
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestAHugeLabelIsRefusedAndNotKept(t *testing.T) {
	w := newWorld(t)
	_, err := w.client().Send(w.ctx, batchctx.Post("Hi.").WithLabel("prompt", strings.Repeat("x", 20<<20)))
	requireRefusedBy(t, "item", err)
	require.ErrorContains(t, err, "the limit is 65536")
	require.Empty(t, ledgertest.Rows(t, w.ledger))
	require.Empty(t, w.texts())
}

func TestManyBadFacetsGetAShortRefusal(t *testing.T) {
	w := newWorld(t)
	send := func(facets int) error {
		p := post("Hi.")
		for n := range facets {
			p.Facets = append(p.Facets, &bsky.RichtextFacet{
				Index:    &bsky.RichtextFacet_ByteSlice{ByteStart: 50, ByteEnd: 60},
				Features: []*bsky.RichtextFacet_Features_Elem{{RichtextFacet_Mention: &bsky.RichtextFacet_Mention{Did: ledgertest.DID(n).String()}}},
			})
		}
		_, err := create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, p)
		requireOnly(t, err, guardedxrpc.ErrRefused)
		require.Less(t, len(err.Error()), 1500)
		return err
	}
	before := len(w.pds.Requests())
	require.ErrorContains(t, send(1000), "it has 1000 facets and the limit is 400")
	require.Len(t, w.pds.Requests(), before, "it cost no lookup")
	require.ErrorContains(t, send(40), "(and 35 more like these)")
	require.Empty(t, w.texts())
}

func TestARefusalListsFiveViolationsOfAnyGuardForEachItem(t *testing.T) {
	w := newWorld(t)
	everyWord := stubGuard{"every word", func(writes []batchctx.Write) (r batchctx.Result) {
		for _, write := range writes {
			for word := range strings.FieldsSeq(write.Text) {
				r.Refuse("it says "+word, write)
			}
		}
		return r
	}}
	_, err := w.client(guardedxrpc.WithGuard(everyWord)).Send(w.ctx, batchctx.Post("a b c d e f g h"), batchctx.Post("i"))
	var refused *guardedxrpc.RefusedError
	require.ErrorAs(t, err, &refused)
	require.Len(t, refused.Violations, 6)
	require.Equal(t, "it says e (and 3 more like these)", refused.Violations[4].Message)
	require.Empty(t, w.texts())
}
