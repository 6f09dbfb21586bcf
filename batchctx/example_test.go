package batchctx_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func ExampleNewContext() {
	agent := mockpds.NewServer().Account("agent.test")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))

	batch, err := client.Seal(context.Background(), batchctx.Post("Good morning."))
	if err != nil {
		log.Fatal(err)
	}
	ctx := batchctx.NewContext(context.Background(), batch)

	for _, text := range []string{"Something else.", "Good morning."} {
		_, err := atproto.RepoCreateRecord(ctx, client, &atproto.RepoCreateRecord_Input{
			Repo:       agent.DID.String(),
			Collection: "app.bsky.feed.post",
			Record:     &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: text, CreatedAt: time.Now().Format(time.RFC3339)}},
		})
		fmt.Println(text, "sent:", err == nil)
	}
	// Output:
	// Something else. sent: false
	// Good morning. sent: true
}

func ExampleThread() {
	agent := mockpds.NewServer().Account("agent.test")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))

	if _, err := client.Send(context.Background(), batchctx.Thread("", "Two things.", "The first.", "The second.")...); err != nil {
		log.Fatal(err)
	}
	for _, p := range agent.Posts() {
		fmt.Println(p.Text())
	}
	// Output:
	// Two things.
	// The first.
	// The second.
}

type noPromises struct{}

func (noPromises) Name() string { return "no promises" }

func (noPromises) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		switch {
		case w.Text == "": // Left out, so reported as not applicable.
		case strings.Contains(strings.ToLower(w.Text), "guarantee"):
			r.Refuse(fmt.Sprintf("%s makes a promise; say what is known instead", w), w)
		default:
			r.Pass(w)
		}
	}
	return r
}

func ExampleGuard() {
	agent := mockpds.NewServer().Account("agent.test")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()), guardedxrpc.WithGuard(noPromises{}))

	receipt, _ := client.Send(context.Background(), batchctx.Post("I guarantee a fix by Friday."))
	fmt.Println(receipt.Items[0].State)
	fmt.Println(receipt.Items[0].Reason)
	// Output:
	// refused
	// no promises: post 1 makes a promise; say what is known instead
}

func ExampleResult_RefuseWith() {
	w := batchctx.Write{Kind: batchctx.KindReply, Text: "I guarantee it."}
	did, start, end := syntax.DID("did:web:reader.test"), 2, 11

	var r batchctx.Result
	r.RefuseWith(batchctx.Violation{
		Message: fmt.Sprintf("%s makes a promise; say what is known instead", w),
		Owner:   batchctx.Say("It promises ", did, " something. Check that you can keep the promise."),
		Marks:   w.Mark(start, end),
	}, w)

	fmt.Println(r.Violations[0].Message)
	fmt.Println(r.Violations[0].ForOwner())
	// Output:
	// reply 1 makes a promise; say what is known instead
	// It promises an account something. Check that you can keep the promise.
}
