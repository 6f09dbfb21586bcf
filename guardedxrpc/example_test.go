package guardedxrpc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func Example() {
	ctx, pds := context.Background(), mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	why, how := reader.Post("Why Go?"), reader.Post("How do I start?")

	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
	receipt, err := client.Send(ctx,
		batchctx.Reply(why.URI, "It is small enough to read."),
		batchctx.Reply(how.URI, "With https://go.dev/tour"))
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range receipt.Items {
		fmt.Println(item.State, item.Text)
	}
	// Output:
	// sent It is small enough to read.
	// sent With https://go.dev/tour
}

func ExampleWrap() {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")

	client := guardedxrpc.Wrap(agent.Client(), guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgerfile.Memory()))

	// The rest of the agent is as it was.
	for _, text := range []string{"Hello.", strings.Repeat("a", 301)} {
		_, err := atproto.RepoCreateRecord(context.TODO(), client, &atproto.RepoCreateRecord_Input{
			Repo: agent.Handle, Collection: "app.bsky.feed.post",
			Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}},
		})
		fmt.Println("refused:", errors.Is(err, guardedxrpc.ErrRefused), "stored:", len(agent.Posts()))
	}
	// Output:
	// refused: false stored: 1
	// refused: true stored: 1
}

func ExampleWrapAPI() {
	ctx, pds := context.Background(), mockpds.NewServer()
	agent := pds.Account("agent.test")
	auth := agent.Client().Auth
	api := atclient.ResumePasswordSession(atclient.PasswordSessionData{
		AccessToken: auth.AccessJwt, RefreshToken: auth.RefreshJwt, AccountDID: agent.DID, Host: pds.URL(),
	}, nil)
	api.Client = &http.Client{Transport: pds}

	guardedxrpc.WrapAPI(api, guardedxrpc.WithLedger(ledgerfile.Memory()))

	pds.ExpireTokens() // An atclient refreshes its own.
	if _, err := guardedxrpc.Send(ctx, api, batchctx.Post("Hello.")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(agent.Posts()[0].Text())
	// Output: Hello.
}

func ExampleNewTransport() {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")

	client := &http.Client{Transport: guardedxrpc.NewTransport(pds, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgerfile.Memory()))}

	req, err := http.NewRequest(http.MethodPost, pds.URL()+"/xrpc/com.atproto.repo.createRecord", strings.NewReader(
		`{"repo": "agent.test", "collection": "app.bsky.feed.post", "record": {"text": "Hello.", "createdAt": "2026-01-02T03:04:05Z"}}`))
	if err != nil {
		log.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+agent.Client().Auth.AccessJwt)
	resp, err := client.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	fmt.Println(resp.StatusCode, agent.Posts()[0].Text())
	// Output: 200 Hello.
}

func ExampleSeal() {
	ctx, pds := context.Background(), mockpds.NewServer()
	agent := pds.Account("agent.test")
	client := guardedxrpc.Wrap(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))

	batch, err := guardedxrpc.Seal(ctx, client, batchctx.Post("Hello."))
	if err != nil {
		log.Fatal(err)
	}
	ctx = batchctx.NewContext(ctx, batch)

	for _, text := range []string{"Hello.", "Hello.", "Something else."} {
		_, err := atproto.RepoCreateRecord(ctx, client, &atproto.RepoCreateRecord_Input{
			Repo: agent.Handle, Collection: "app.bsky.feed.post",
			Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}},
		})
		fmt.Println(text, "refused:", errors.Is(err, guardedxrpc.ErrRefused), "stored:", len(agent.Posts()))
	}
	// Output:
	// Hello. refused: false stored: 1
	// Hello. refused: false stored: 1
	// Something else. refused: true stored: 1
}

func ExampleResume() {
	ctx, pds := context.Background(), mockpds.NewServer()
	agent := pds.Account("agent.test")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))

	pds.ExpireTokens()
	receipt, err := client.Send(ctx, batchctx.Post("Hello."))
	fmt.Println(receipt.Items[0].State, err != nil)

	client.Auth = agent.Client().Auth // Log in again, or refresh the session.
	receipt, err = client.Resume(ctx, receipt.Batch)
	fmt.Println(receipt.Items[0].State, err != nil)
	// Output:
	// failed true
	// sent false
}

func ExampleRefusedError() {
	ctx, pds := context.Background(), mockpds.NewServer()
	client := guardedxrpc.New(pds.Account("agent.test").Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))

	_, err := client.Send(ctx, batchctx.Post("Short."), batchctx.Post(strings.Repeat("long ", 64)))
	if refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err); ok {
		for _, v := range refusal.Violations {
			fmt.Println(v.Items, v)
		}
	}
	// Output: [1] well-formed: post 2: the text is 320 graphemes and the limit is 300; cut 20
}

func ExampleCheck() {
	ctx, pds := context.Background(), mockpds.NewServer()
	client := guardedxrpc.New(pds.Account("agent.test").Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
	question := pds.Account("reader.test").Post("Why Go?")

	_, err := client.Check(ctx,
		batchctx.Reply(question.URI, "Good point! It is small."),
		batchctx.Reply(question.URI, "Good point! Builds are quick."),
		batchctx.Reply(question.URI, "Good point! It has gofmt."))
	fmt.Println(err)
	// Output: bskyguard: refused: opening: replies 1-3 all open with "good point"; open at least one another way
}

func ExampleKnownBot() {
	ctx, pds := context.Background(), mockpds.NewServer()
	client := guardedxrpc.New(pds.Account("agent.test").Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
	pds.Account("reader.test")
	pds.Account("bot.test").LabelBot()

	for _, handle := range []string{"reader.test", "bot.test"} {
		verdict, err := client.KnownBot(ctx, handle)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(handle, verdict.Bot)
	}
	// Output:
	// reader.test false
	// bot.test true
}
