// Customguard adds a rule of the owner's own: a link in a text leads only to a
// listed site. It first observes the rule, to see what it would stop, and then
// puts it in force. It runs against a mock PDS, so it needs no account.
//
//	go run ./examples/customguard
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/bskyguard/bskyguard/batchctx"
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
	agent, ledger := pds.Account("agent.test"), ledgerfile.Memory()
	rule := linksTo{"go.dev", "pkg.go.dev"}

	fmt.Fprintln(out, "Observed, the rule is recorded and stops nothing:")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.Observe(rule))
	receipt, err := client.Send(ctx, batchctx.Post("A tutorial: https://tutorials.example.com/go"))
	if err != nil {
		return err
	}
	fmt.Fprintln(out, " ", receipt.Summary())
	report, err := ledger.Report(ctx, ledgerfile.ReportOptions{})
	if err != nil {
		return err
	}
	for _, c := range report.Total.Guards {
		if c.Guard == rule.Name() {
			fmt.Fprintf(out, "  it flagged %d of the %d that it measured\n", c.Flagged, c.Measured)
		}
	}

	fmt.Fprintln(out, "\nIn force, it refuses:")
	client = guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithGuard(rule))
	for _, text := range []string{"A course: https://courses.example.com/go", "The tour: https://go.dev/tour"} {
		receipt, err := client.Send(ctx, batchctx.Post(text))
		fmt.Fprintln(out, " ", receipt.Summary())
		if refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err); ok {
			fmt.Fprintln(out, "  because:", refusal.Violations[0])
		} else if err != nil {
			return err
		}
	}

	fmt.Fprintln(out, "\nThe PDS holds:")
	for _, p := range agent.Posts() {
		fmt.Fprintln(out, " ", p.Text())
	}
	return nil
}
