// Replybot reads its notifications, seals its answers as one batch, redrafts
// from the violations of a refusal, and sends. It runs against a mock PDS with
// a scripted model, so it needs no account.
//
//	go run ./examples/replybot
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	pds := mockpds.NewServer()
	defer pds.Close()
	agent := seed(pds)

	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
	if err := (bot{client: client, draft: scripted, log: out}).answerUnread(ctx); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nThe PDS holds:")
	for _, p := range agent.Posts() {
		fmt.Fprintln(out, " ", p.Text())
	}
	return nil
}

// seed has three people and a bot write to the agent.
func seed(pds *mockpds.Server) (agent *mockpds.Account) {
	agent = pds.Account("agent.test")
	post := agent.Post("Ask me anything.")
	pds.Account("reader.test").Reply(post, "Why Go?")
	pds.Account("student.test").Reply(post, "Where do I start?")
	pds.Account("visitor.test").Post("@agent.test tabs or spaces?")
	other := pds.Account("bot.test")
	other.LabelBot()
	other.Reply(post, "Great post!")
	return agent
}

// scripted stands in for a language model, and has one of their habits until it
// is told of it. A real one would get the objections in its prompt.
func scripted(question string, objections []string) string {
	answer := map[string]string{
		"Why Go?":                     "It is small enough to read.",
		"Where do I start?":           "Take the tour at https://go.dev/tour, then write a tool that you need.",
		"@agent.test tabs or spaces?": "Whatever gofmt says.",
	}[question]
	if strings.Contains(strings.Join(objections, "\n"), "great question") {
		return answer
	}
	return "Great question! " + answer
}
