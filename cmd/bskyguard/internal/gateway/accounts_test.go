package gateway_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// serveTwo sets up the shop and a cafe, and returns the tools of each on one gateway.
func (s *shop) serveTwo(cafe *mockpds.Account) (shops, cafes *model) {
	s.Identifier, s.Env = "", []string{"BSKYGUARD_AGENT_PASSWORD="}
	var passwords []string
	for _, account := range []*mockpds.Account{s.account, cafe} {
		s.Password = account.PasswordWithScopes("transition:generic", "transition:chat.bsky")
		out, err := s.Command(inTime(s.t), "setup", account.Handle, "--host", s.Host, "--json", policy(s.t, answeringRules)).Output()
		require.NoError(s.t, err)
		var made struct{ AgentPassword string }
		require.NoError(s.t, json.Unmarshal(out, &made))
		passwords = append(passwords, made.AgentPassword)
	}
	s.Host, s.Password = "", ""
	g, err := s.Serve(inTime(s.t), "--owner-addr", ":0")
	require.NoError(s.t, err)
	s.t.Cleanup(g.Kill)
	tools := func(password string) *model {
		return connect(s.t, &mcp.StreamableClientTransport{Endpoint: g.MCP, HTTPClient: &http.Client{Transport: withPassword(password), Timeout: patience}})
	}
	return tools(passwords[0]), tools(passwords[1])
}

func TestOneAccountsToolsNeitherShowNorCloseAnothersWork(t *testing.T) {
	s := newShop(t)
	cafe := s.pds.Account("cafe.test")
	shops, cafes := s.serveTwo(cafe)
	both := s.reader.Post("@shop.test @cafe.test are you open?")
	convo := s.reader.Message(s.account, "Where is my order?").ConvoID

	rejected := shops.works("send", items(row{"kind": "reply", "parent": both.URI, "text": "A private draft."})).Batch
	require.NoError(t, s.owner().RejectAndLeave(inTime(t), rejected, "owner", "a private reason"))
	waiting := shops.works("send", items(row{"kind": "post", "text": "A private plan."}))
	shops.works("send", items(row{"kind": "post", "text": "A private sale at 9 o'clock."}))

	assert.Empty(t, cafes.works("decisions", nil).Decisions)
	assert.Empty(t, cafes.works("status", nil).Batches)
	assert.Contains(t, cafes.fails("status", row{"batch": rejected}), "no such batch")
	open := cafes.works("notifications", row{"open": true})
	require.Len(t, open.Notifications, 1)
	assert.Empty(t, open.Conversations)
	assert.NotContains(t, open.text, "private")
	cafes.fails("thread", row{"convo": convo})
	cafes.fails("send", items(row{"kind": "message", "convo": convo, "text": "Cheers!"}))
	cafes.fails("send", items(row{"kind": "delete", "uri": waiting.Items[0].FutureURI}))
	assert.NotEqual(t, waiting.Batch, cafes.works("send", items(row{"kind": "post", "text": "A private plan."})).Batch)
	cafes.fails("skip", row{"target": convo, "reason": "not ours"})
	cafes.works("send", items(row{"kind": "reply", "parent": both.URI, "text": "Yes, cheers."}))

	assert.Len(t, shops.works("notifications", row{"open": true}).Conversations, 1)
	assert.Len(t, shops.works("status", nil).Batches, 2)
	assert.Len(t, cafe.Posts(), 1)
	assert.Empty(t, s.texts())
}

func TestADeadLoginStopsNoOtherAccountsTools(t *testing.T) {
	s := newShop(t)
	cafe := s.pds.Account("cafe.test")
	shops, cafes := s.serveTwo(cafe)
	s.pds.ExpireTokens()
	s.pds.Inject(refreshSession, mockpds.Fail(http.StatusBadRequest, "ExpiredToken"))
	s.pds.Inject(createSession, mockpds.Fail(http.StatusUnauthorized, "AuthenticationRequired"))

	assert.Contains(t, shops.fails("notifications", nil), "new app password")
	assert.Contains(t, shops.fails("send", items(row{"kind": "post", "text": "Cheers!"})), "NOT SENT")
	assert.Equal(t, 1, cafes.works("send", items(row{"kind": "post", "text": "Cheers!"})).Count(ledgerfile.Sent))
	assert.Len(t, cafe.Posts(), 1)
	assert.Empty(t, s.texts())
}

func TestABotThatOneAgentMarksIsOneForItsAccountAlone(t *testing.T) {
	s := newShop(t)
	cafe := s.pds.Account("cafe.test")
	shops, cafes := s.serveTwo(cafe)
	reply := func() row {
		return items(row{"kind": "reply", "parent": s.reader.Post("@shop.test @cafe.test are you open?").URI, "text": "Yes, cheers."})
	}
	cafes.works("skip", row{"target": s.reader.Post("Boop.").URI, "reason": "a private hunch", "bot": s.reader.Handle})

	assert.Contains(t, cafes.fails("send", reply()), "a private hunch")
	assert.Empty(t, cafes.works("notifications", row{"open": true}).Notifications)
	assert.Len(t, shops.works("notifications", row{"open": true}).Notifications, 1)
	shops.works("send", reply())
	assert.Len(t, s.texts(), 1)

	// The owner's verdicts hold for every account.
	require.NoError(t, s.owner().MarkBot(inTime(t), s.reader.DID, "it echoes"))
	assert.Contains(t, shops.fails("send", reply()), "it echoes")
	require.NoError(t, s.owner().ClearBot(inTime(t), s.reader.DID, "a person"))
	cafes.works("send", reply())
	assert.Len(t, cafe.Posts(), 1)
}
