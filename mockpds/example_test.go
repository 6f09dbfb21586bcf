package mockpds_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/jarcoal/httpmock"

	"github.com/bskyguard/bskyguard/mockpds"
)

func Example() {
	pds := mockpds.NewServer() // in a test, mockpds.New(t)
	defer pds.Close()

	agent, reader, bot := pds.Account("agent.test"), pds.Account("reader.test"), pds.Account("bot.test")
	post := agent.Post("Ask me anything.")
	reader.Reply(post, "Why Go?")
	bot.LabelBot()
	bot.Post("@agent.test hello")

	out, err := bsky.NotificationListNotifications(context.Background(), agent.Client(), "", 50, false, nil, "")
	if err != nil {
		panic(err)
	}
	for _, n := range out.Notifications {
		fmt.Printf("%s from %s (%d labels): %s\n", n.Reason, n.Author.Handle, len(n.Author.Labels), n.Record.Val.(*bsky.FeedPost).Text)
	}
	// Output:
	// mention from bot.test (1 labels): @agent.test hello
	// reply from reader.test (0 labels): Why Go?
}

func ExampleServer_Inject() {
	pds := mockpds.NewServer()
	defer pds.Close()
	agent := pds.Account("agent.test")

	pds.Inject("com.atproto.repo.createRecord", mockpds.LoseResponse())

	_, err := atproto.RepoCreateRecord(context.Background(), agent.Client(), &atproto.RepoCreateRecord_Input{
		Repo:       agent.Handle,
		Collection: "app.bsky.feed.post",
		Record:     &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: "Hello.", CreatedAt: syntax.DatetimeNow().String()}},
	})
	fmt.Println("failed:", err != nil)
	fmt.Println("stored:", agent.Posts()[0].Text())
	// Output:
	// failed: true
	// stored: Hello.
}

func ExampleServer_Responder() {
	pds := mockpds.NewServer()
	defer pds.Close()
	agent := pds.Account("agent.test")

	transport := httpmock.NewMockTransport()
	transport.RegisterNoResponder(pds.Responder())
	client := &xrpc.Client{Host: "https://bsky.social", Client: &http.Client{Transport: transport}}

	session, err := atproto.ServerCreateSession(context.Background(), client,
		&atproto.ServerCreateSession_Input{Identifier: agent.Handle, Password: agent.Password})
	if err != nil {
		panic(err)
	}
	fmt.Println(session.Handle, "logged in at", pds.Requests()[0].Host)
	// Output: agent.test logged in at bsky.social
}

func ExampleAccount_Message() {
	pds := mockpds.NewServer()
	defer pds.Close()
	agent := pds.Account("agent.test")
	dm := pds.Account("reader.test").Message(agent, "Are you there?")

	client := agent.Client()
	client.Headers = map[string]string{"Atproto-Proxy": "did:web:api.bsky.chat#bsky_chat"}
	_, err := chat.ConvoSendMessage(context.Background(), client,
		&chat.ConvoSendMessage_Input{ConvoId: dm.ConvoID, Message: &chat.ConvoDefs_MessageInput{Text: "Yes."}})
	if err != nil {
		panic(err)
	}
	for _, m := range pds.Messages(dm.ConvoID) {
		fmt.Println(m.Text)
	}
	// Output:
	// Are you there?
	// Yes.
}
