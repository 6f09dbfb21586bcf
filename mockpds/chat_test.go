package mockpds_test

import (
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

func chatClient(a *mockpds.Account) *xrpc.Client {
	client := a.Client()
	client.Headers = map[string]string{"Atproto-Proxy": "did:web:api.bsky.chat#bsky_chat"}
	return client
}

func dm(convoID, text string) *chat.ConvoSendMessage_Input {
	return &chat.ConvoSendMessage_Input{ConvoId: convoID, Message: &chat.ConvoDefs_MessageInput{Text: text}}
}

func TestChatRefusals(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	convo := agent.Convo(reader)
	send := func(c *xrpc.Client, text string) string {
		return outcomeOf(chat.ConvoSendMessage(t.Context(), c, dm(convo, text)))
	}
	noDMs := chatClient(agent)
	session, err := atproto.ServerCreateSession(t.Context(), noDMs,
		&atproto.ServerCreateSession_Input{Identifier: agent.Handle, Password: agent.PasswordWithoutDMs()})
	require.NoError(t, err)
	noDMs.Auth.AccessJwt = session.RefreshJwt
	refreshed, err := atproto.ServerRefreshSession(t.Context(), noDMs)
	require.NoError(t, err)
	noDMs.Auth.AccessJwt = refreshed.AccessJwt

	assert.Equal(t, invalidToken, send(noDMs, "no access, even after a refresh"))
	assert.NoError(t, post(t.Context(), noDMs, "posting still works"))
	assert.Equal(t, "501 MethodNotImplemented", send(agent.Client(), "no proxy header"))
	assert.Equal(t, "400 InvalidConvo", send(chatClient(pds.Account("bot.test")), "no member"))
	assert.Equal(t, invalid, send(chatClient(agent), strings.Repeat("a", 1001)))
	assert.Empty(t, pds.Messages(convo))
	assert.Equal(t, ok, send(chatClient(agent), strings.Repeat("a", 1000)))
}

func TestEntryway(t *testing.T) {
	for name, pds := range map[string]*mockpds.Server{
		"socket": mockpds.New(t, mockpds.WithEntryway()), "no socket": mockpds.NewServer(mockpds.WithEntryway()),
	} {
		t.Run(name, func(t *testing.T) {
			agent := pds.Account("agent.test")
			message := dm(agent.Convo(pds.Account("reader.test")), "hello")
			client := chatClient(agent)
			home := client.Host
			client.Host = pds.URL()

			session, err := atproto.ServerCreateSession(t.Context(), client, &atproto.ServerCreateSession_Input{Identifier: agent.Handle, Password: agent.Password})
			require.NoError(t, err)
			service := (*session.DidDoc).(map[string]any)["service"].([]any)[0].(map[string]any)
			assert.Equal(t, home, service["serviceEndpoint"])

			assert.NoError(t, post(t.Context(), client, "through the entryway"))
			assert.Equal(t, "501 MethodNotImplemented", outcomeOf(chat.ConvoSendMessage(t.Context(), client, message)))
			client.Host = home
			assert.Equal(t, ok, outcomeOf(chat.ConvoSendMessage(t.Context(), client, message)))
		})
	}
}

func TestGroupMembers(t *testing.T) {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")
	group, client := agent.Convo(pds.Account("reader.test"), pds.Account("bot.test")), chatClient(agent)

	out, err := chat.ConvoGetConvo(t.Context(), client, group)
	require.NoError(t, err)
	assert.Len(t, out.Convo.Members, 2)
	assert.EqualValues(t, 3, out.Convo.Kind.ConvoDefs_GroupConvo.MemberCount)

	first, err := chat.ConvoGetConvoMembers(t.Context(), client, group, "", 2)
	require.NoError(t, err)
	require.Len(t, first.Members, 2)
	rest, err := chat.ConvoGetConvoMembers(t.Context(), client, group, *first.Cursor, 2)
	require.NoError(t, err)
	require.Len(t, rest.Members, 1)
	assert.Equal(t, "bot.test", rest.Members[0].Handle)
	assert.Nil(t, rest.Cursor)
}

func TestReadingAnInbox(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	client := chatClient(agent)
	first := reader.Message(agent, "one")
	agent.Convo(pds.Account("bot.test"))
	reader.Message(agent, "two")
	unread := func() []*chat.ConvoDefs_ConvoView {
		var out chat.ConvoListConvos_Output
		require.NoError(t, client.Do(t.Context(), xrpc.Query, "", "chat.bsky.convo.listConvos", map[string]any{"readState": "unread"}, nil, &out))
		return out.Convos
	}

	require.Len(t, unread(), 1)
	assert.EqualValues(t, 2, unread()[0].UnreadCount)
	assert.Equal(t, "two", unread()[0].LastMessage.ConvoDefs_MessageView.Text)

	found, err := chat.ConvoGetConvoForMembers(t.Context(), client, []string{agent.DID.String(), reader.DID.String()})
	require.NoError(t, err)
	assert.Equal(t, first.ConvoID, found.Convo.Id)
	assert.Equal(t, "400 RecipientNotFound", outcomeOf(chat.ConvoGetConvoForMembers(t.Context(), client, []string{someDID})))

	newest, err := chat.ConvoGetMessages(t.Context(), client, first.ConvoID, "", 1)
	require.NoError(t, err)
	older, err := chat.ConvoGetMessages(t.Context(), client, first.ConvoID, *newest.Cursor, 1)
	require.NoError(t, err)
	assert.Equal(t, first.ID, older.Messages[0].ConvoDefs_MessageView.Id)

	read, err := chat.ConvoUpdateRead(t.Context(), client, &chat.ConvoUpdateRead_Input{ConvoId: first.ConvoID, MessageId: &first.ID})
	require.NoError(t, err)
	assert.EqualValues(t, 1, read.Convo.UnreadCount)
	_, err = chat.ConvoUpdateRead(t.Context(), client, &chat.ConvoUpdateRead_Input{ConvoId: first.ConvoID})
	require.NoError(t, err)
	assert.Empty(t, unread())
}

func TestMessageBatchIsAllOrNothing(t *testing.T) {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")
	convo, quoted := agent.Convo(pds.Account("reader.test")), agent.Post("quoted")
	message := &chat.ConvoDefs_MessageInput{
		Text:  "#go",
		Embed: &chat.ConvoDefs_MessageInput_Embed{EmbedRecord: &bsky.EmbedRecord{Record: strong(quoted)}},
		Facets: []*bsky.RichtextFacet{{
			Index:    &bsky.RichtextFacet_ByteSlice{ByteEnd: 3},
			Features: []*bsky.RichtextFacet_Features_Elem{{RichtextFacet_Tag: &bsky.RichtextFacet_Tag{Tag: "go"}}},
		}},
	}
	batch := &chat.ConvoSendMessageBatch_Input{Items: []*chat.ConvoSendMessageBatch_BatchItem{{ConvoId: convo, Message: message}, {ConvoId: "gone", Message: message}}}

	assert.Equal(t, "400 InvalidConvo", outcomeOf(chat.ConvoSendMessageBatch(t.Context(), chatClient(agent), batch)))
	assert.Empty(t, pds.Messages(convo))

	batch.Items[1].ConvoId = convo
	out, err := chat.ConvoSendMessageBatch(t.Context(), chatClient(agent), batch)
	require.NoError(t, err)
	assert.Len(t, pds.Messages(convo), 2)
	assert.Equal(t, message.Facets, out.Items[1].Facets)
	assert.Equal(t, quoted.URI, out.Items[1].Embed.EmbedRecord_View.Record.EmbedRecord_ViewRecord.Uri)
}

func TestLeavingAGroup(t *testing.T) {
	pds := mockpds.NewServer()
	agent, bot := pds.Account("agent.test"), pds.Account("bot.test")
	group, client := agent.Convo(bot, pds.Account("reader.test")), chatClient(agent)
	bot.Leave(group)

	out, err := chat.ConvoGetConvo(t.Context(), client, group)
	require.NoError(t, err)
	assert.EqualValues(t, 2, out.Convo.Kind.ConvoDefs_GroupConvo.MemberCount)
	all, err := chat.ConvoGetConvoMembers(t.Context(), client, group, "", 50)
	require.NoError(t, err)
	for _, members := range [][]*chat.ActorDefs_ProfileViewBasic{out.Convo.Members, all.Members} {
		require.Len(t, members, 3)
		for _, m := range members {
			assert.Equal(t, m.Handle == bot.Handle, m.Kind.ActorDefs_PastGroupConvoMember != nil, m.Handle)
		}
	}
	assert.Equal(t, "400 InvalidConvo", outcomeOf(chat.ConvoSendMessage(t.Context(), chatClient(bot), dm(group, "Beep."))))
	assert.Empty(t, pds.Messages(group))
}

func TestReplyToAMessage(t *testing.T) {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")
	question, elsewhere := pds.Account("reader.test").Message(agent, "Why Go?"), pds.Account("bot.test").Message(agent, "Beep.")
	var out struct{ ReplyTo struct{ ID, Text string } }
	replyTo := func(m mockpds.Message) string {
		in := `{"convoId":"` + question.ConvoID + `","message":{"text":"It is plain.","replyTo":{"messageId":"` + m.ID + `"}}}`
		return outcome(chatClient(agent).Do(t.Context(), xrpc.Procedure, "application/json", "chat.bsky.convo.sendMessage", nil, strings.NewReader(in), &out))
	}

	assert.Equal(t, "400 ReplyTargetNotFound", replyTo(elsewhere))
	assert.Equal(t, ok, replyTo(question))
	assert.Equal(t, "Why Go?", out.ReplyTo.Text)
	assert.Len(t, pds.Messages(question.ConvoID), 2)
}
