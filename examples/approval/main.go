// Approval is an agent that sends nothing without its owner's yes. It drafts two
// replies, waits while you decide from another terminal, sends what you approved
// and prints the receipt. It runs against a mock PDS, so it needs no account.
//
//	go run ./examples/approval
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func main() {
	if err := demo(); err != nil {
		log.Fatal(err)
	}
}

// demo sets the scene: an agent's post with two questions under it.
func demo() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pds, err := mockpds.Listen("")
	if err != nil {
		return err
	}
	defer pds.Close()
	dir, err := os.MkdirTemp("", "bskyguard-approval-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	account, reader := pds.Account("agent.test"), pds.Account("reader.test")
	post := account.Post("Ask me anything.")
	drafts := []batchctx.Item{
		batchctx.Reply(reader.Reply(post, "Why Go?").URI, "It is small enough to read."),
		batchctx.Reply(reader.Reply(post, "When is the next release?").URI, "Tomorrow, I promise."),
	}
	if err := agent(ctx, account.Client(), filepath.Join(dir, "ledger.jsonl"), drafts); err != nil {
		return err
	}
	fmt.Println("\nThe PDS holds:")
	for _, p := range account.Posts() {
		fmt.Println(" ", p.Text())
	}
	return nil
}

// agent is the part that would be the same on Bluesky.
func agent(ctx context.Context, c *xrpc.Client, ledgerPath string, drafts []batchctx.Item) error {
	ledger, err := ledgerfile.Open(ledgerPath)
	if err != nil {
		return err
	}
	defer ledger.Close()
	client := guardedxrpc.New(c, guardedxrpc.WithLedger(ledger), guardedxrpc.RequireApproval())

	receipt, err := client.Send(ctx, drafts...)
	if !errors.Is(err, guardedxrpc.ErrAwaitingApproval) {
		return err // A guard refused the drafts, so the owner is not asked.
	}
	fmt.Printf("%s\n\nDecide in another terminal:\n  BSKYGUARD_HOST=%s go run ./cmd/bskyguard review --ledger '%s'\n\n", receipt, c.Host, ledgerPath)

	if _, err := ledger.Wait(ctx, receipt.Batch); err != nil {
		return err
	}
	receipt, err = client.Resume(ctx, receipt.Batch)

	// What the owner is told comes from the ledger, whatever err is.
	fmt.Println(receipt)
	if receipt.Count(ledgerfile.Rejected) == len(drafts) {
		return nil // A no is an answer, and not a failure.
	}
	return err
}
