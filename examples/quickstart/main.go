// Quickstart plays three mistakes that a real agent made, shows the guard
// refusing each, and then sends a good batch. Last it plays the first mistake
// as it happened, one draft at a time over a day. It runs against a mock PDS in
// the same process, so it needs no account and no network.
//
//	go run ./examples/quickstart
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// What a model writes when it knows that it has 300 characters.
var padded = []string{
	"Go suits this kind of work for a number of reasons, among them a small language, a large standard library " +
		"and quick builds, all of which add up to code that a newcomer can read, and then safely change, on their very first day in the group.",
	"Generics are a topic on which reasonable people differ, and there is much to be said on both sides, but on " +
		"balance I find that they earn their place in containers and algorithms, while for most other code a plain " +
		"interface remains the simplest and most readable choice.",
	"Testing is best thought of as a journey rather than a destination, and while there is no single right answer, " +
		"a good place to begin is with table-driven tests that exercise the public API, adding fakes only where a real " +
		"dependency would be too slow, too costly or too flaky to run each time.",
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	pds := mockpds.NewServer()
	defer pds.Close()
	agent, reader, bot := pds.Account("agent.test"), pds.Account("reader.test"), pds.Account("bot.test")
	post := agent.Post("Ask me anything.")
	why, generics, tests := reader.Reply(post, "Why Go?"), reader.Reply(post, "Generics?"), reader.Reply(post, "How do you test?")
	advert := pds.Account("stranger.test").Post("My course is half price today.")
	bait := bot.Reply(post, "Great post! What do you think?")

	ledger := ledgerfile.Memory()
	for range 16 {
		if err := ledger.MarkBot(ctx, bot.DID, "answers every post within a second"); err != nil {
			return err
		}
	}
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger))

	fmt.Fprintln(out, "1. Three replies, each padded toward the cap")
	_, err := client.Send(ctx,
		batchctx.Reply(why.URI, padded[0]),
		batchctx.Reply(generics.URI, padded[1]),
		batchctx.Reply(tests.URI, padded[2]))
	if err := showRefusal(out, err); err != nil {
		return err
	}

	fmt.Fprintln(out, "2. A repost of a stranger's own post")
	_, err = client.Repost(ctx, advert.URI)
	if err := showRefusal(out, err); err != nil {
		return err
	}

	fmt.Fprintln(out, "3. A reply to an account recorded as a bot")
	_, err = client.Send(ctx, batchctx.Reply(bait.URI, "Thank you!"))
	if err := showRefusal(out, err); err != nil {
		return err
	}

	fmt.Fprintln(out, "4. Replies as long as they need to be, and a repost of a reader's question")
	receipt, err := client.Send(ctx,
		batchctx.Reply(why.URI, "It is small enough to read."),
		batchctx.Reply(generics.URI, "For containers, yes. Elsewhere an interface is usually plainer."),
		batchctx.Reply(tests.URI, "Tables, through the public API."),
		batchctx.Repost(tests.URI))
	if err != nil {
		return err
	}
	for line := range strings.Lines(receipt.String()) {
		fmt.Fprint(out, "   ", line)
	}

	fmt.Fprintf(out, "\n\nThe PDS holds, for %s:\n", agent.Handle)
	for _, p := range agent.Posts() {
		fmt.Fprintln(out, "   post  ", p.Text())
	}
	for _, r := range agent.Records("app.bsky.feed.repost") {
		fmt.Fprintln(out, "   repost", r.URI)
	}
	return playShop(ctx, out, pds)
}

// showRefusal prints why the guard said no. Any other outcome is an error.
func showRefusal(out io.Writer, err error) error {
	refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err)
	if !ok {
		return errors.Join(errors.New("the guard should have refused that"), err)
	}
	for _, v := range refusal.Violations {
		fmt.Fprintln(out, "   REFUSED", v)
	}
	fmt.Fprintln(out)
	return nil
}
