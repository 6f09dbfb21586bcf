package guards_test

import (
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/mockpds"
)

func (w *world) optedOut() *mockpds.Account {
	quiet := w.pds.Account("quiet.test")
	require.NoError(w, w.ledger.OptOut(w.Context(), quiet.DID, "asked"))
	return quiet
}

func TestOptOutCoversViaAndLists(t *testing.T) {
	w := newWorld(t)
	quiet := w.optedOut()
	liked := w.reader.Post("Rye.")
	via := func(account string) object {
		return object{"uri": "at://" + account + "/" + reposts + "/3k2aaaaaaaaa2", "cid": liked.CID}
	}
	listItem := func(subject syntax.DID) batchctx.Item {
		return batchctx.Record("app.bsky.graph.listitem", object{"subject": subject, "list": "at://" + w.agent.DID + "/app.bsky.graph.list/3k2aaaaaaaaa2"})
	}
	for _, item := range []batchctx.Item{
		batchctx.Record(likes, object{"subject": ref(liked), "via": via(quiet.DID.String())}),
		batchctx.Record(likes, object{"subject": ref(liked), "via": via("quiet.test")}),
		batchctx.Record(follows, object{"subject": w.reader.DID, "via": via(quiet.DID.String())}),
		listItem(quiet.DID),
	} {
		v := w.refuses("opt-out", item)
		assert.Contains(t, v.Message, quiet.DID.String())
		assert.Equal(t, quiet.DID, v.Owner[1].Account)
	}
	w.sends(batchctx.Record(likes, object{"subject": ref(liked), "via": via(w.reader.DID.String())}))
	_, err := w.client.Send(t.Context(), listItem(w.reader.DID))
	require.NoError(t, err)
}

func TestOptOutCoversTheAncestorsThatAReplyNotifies(t *testing.T) {
	w := newWorld(t)
	parent := w.optedOut().Reply(w.reader.Post("The root."), "Leave me out of it.")
	for range 3 {
		parent = w.reader.Reply(parent, "And another thing.")
		w.refuses("opt-out", batchctx.Reply(parent.URI, "Quite."))
	}
	parent = w.reader.Reply(parent, "This is four below.")
	w.sends(batchctx.Thread(parent.URI, "Quite.", "Quite so.")...)
}

func TestAncestorsAreNotReadWhileNobodyHasOptedOut(t *testing.T) {
	w := newWorld(t)
	above := w.reader.Reply(w.reader.Post("A"), "B")
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		assert.False(t, strings.Contains(r.Query.Get("uris"), above.URI))
		return mockpds.Pass()
	})
	w.sends(batchctx.Reply(w.reader.Reply(above, "C").URI, "D"))
}
