package mockpds_test

import (
	"encoding/json"
	"path"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

func TestAccountIsMadeOnce(t *testing.T) {
	pds := mockpds.NewServer()
	assert.Same(t, pds.Account("agent.test"), pds.Account("Agent.test"))
	assert.NotEqual(t, pds.Account("agent.test").DID, pds.Account("reader.test").DID)
}

func TestSeededThread(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	root := agent.Post("one")
	middle := reader.Reply(root, "two")
	last := agent.Reply(middle, "three, @reader.test and @gone.test.")

	var got bsky.FeedPost
	require.NoError(t, json.Unmarshal(last.Value, &got))
	assert.Equal(t, &bsky.FeedPost_ReplyRef{Root: strong(root), Parent: strong(middle)}, got.Reply)
	require.Len(t, got.Facets, 1)
	assert.Equal(t, "@reader.test", got.Text[got.Facets[0].Index.ByteStart:got.Facets[0].Index.ByteEnd])
	assert.Empty(t, pds.Requests())

	assert.Equal(t, last.CID, mustWrite(t, agent, posts, &got).CID, "the same record over the wire")
}

func TestDelete(t *testing.T) {
	agent := mockpds.NewServer().Account("agent.test")
	first := agent.Post("first")
	agent.Post("second")
	agent.Delete(first)
	agent.Delete(first)
	assert.Equal(t, []string{"second"}, texts(agent))
	assert.Equal(t, notFound, outcomeOf(atproto.RepoGetRecord(t.Context(), agent.Client(), "", posts, agent.Handle, path.Base(first.URI))))
}

func TestLabelBotKeepsTheProfile(t *testing.T) {
	pds := mockpds.New(t)
	p := signUp(t, pds.URL())[0]
	p.send(t, put(profiles, "self", `{"displayName":"Agent","labels":{"$type":"com.atproto.label.defs#selfLabels","values":[{"val":"a"}]}}`))
	agent := pds.Account(p.vars["HANDLE"])
	agent.LabelBot()
	agent.LabelBot()
	assert.JSONEq(t, `{"$type":"app.bsky.actor.profile","displayName":"Agent",
		"labels":{"$type":"com.atproto.label.defs#selfLabels","values":[{"val":"a"},{"val":"bot"}]}}`, string(agent.Records(profiles)[0].Value))
}

func TestDescribeRepo(t *testing.T) {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")
	agent.Post("one")
	agent.Post("two")
	agent.LabelBot()
	out, err := atproto.RepoDescribeRepo(t.Context(), agent.Client(), agent.Handle)
	require.NoError(t, err)
	assert.Equal(t, agent.DID.String(), out.Did)
	assert.Equal(t, []string{profiles, posts}, out.Collections)
}

func TestMisusePanicsAndLeavesTheServerUsable(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	assert.Panics(t, func() { pds.Account("no handle") })
	assert.Panics(t, func() { agent.Reply(mockpds.Record{}, "to nothing") })
	assert.Panics(t, func() { agent.Delete(reader.Post("not yours")) })
	assert.Panics(t, func() { agent.Convo() })
	assert.Equal(t, []string{"not yours"}, texts(reader))
}
