package ledgerfile_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func ExampleLedger_Approve() {
	ctx, ledger := context.Background(), ledgerfile.Memory()
	agent := mockpds.NewServer().Account("agent.test")

	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.RequireApproval())
	receipt, err := client.Send(ctx, batchctx.Post("Version 2 is out."))
	if !errors.Is(err, guardedxrpc.ErrAwaitingApproval) {
		log.Fatal(err)
	}
	fmt.Println(receipt.Items[0].State)

	// The owner does this, in any process.
	if err := ledger.Approve(ctx, receipt.Batch, "owner"); err != nil {
		log.Fatal(err)
	}

	if _, err := ledger.Wait(ctx, receipt.Batch); err != nil {
		log.Fatal(err)
	}
	receipt, err = client.Resume(ctx, receipt.Batch)
	fmt.Println(receipt.Items[0].State, err)
	// Output:
	// awaiting_approval
	// sent <nil>
}

func ExampleReceipt_Format() {
	receipt := ledgerfile.Receipt{Batch: "3mapbvmrbc22a", Items: []ledgerfile.ReceiptItem{
		{Kind: batchctx.KindReply, State: ledgerfile.AwaitingApproval},
	}}
	fmt.Println(receipt.Format(ledgerfile.Wordings{
		ledgerfile.AwaitingApproval: {"承認待ちです。"},
	}))
	// Output:
	// batch 3mapbvmrbc22a: 1 awaiting_approval, NOT SENT
	// 1. reply: awaiting_approval, NOT SENT. 承認待ちです。
}

func ExampleLedger_LintMessage() {
	ctx, ledger := context.Background(), ledgerfile.Memory()
	agent := mockpds.NewServer().Account("agent.test")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.RequireApproval())
	receipt, _ := client.Send(ctx, batchctx.Post("Version 2 is out."))

	findings, err := ledger.LintMessage(ctx, receipt.Batch, "Done, I sent it.")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(findings[0])
	// Output:
	// overclaim: the message says "I sent it", but post 1 is awaiting_approval
}

func ExampleLedger_RecordSkip() {
	ctx, ledger := context.Background(), ledgerfile.Memory()
	author := mockpds.NewServer().Account("adverts.test")
	post := author.Post("Buy now!")

	err := ledger.RecordSkip(ctx, ledgerfile.Skip{Target: post.URI, Reason: "the same advert every hour", Bot: author.DID})
	if err != nil {
		log.Fatal(err)
	}
	bots, err := ledger.Bots(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(bots[0].Reason)
	// Output: the same advert every hour
}

func ExampleLedger_Report() {
	ctx, ledger, pds := context.Background(), ledgerfile.Memory(), mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")

	// One of the agent's two clients has dropped a guard.
	careful := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger))
	hasty := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithoutGuard("known bot", "slow"))
	for mode, client := range map[string]*guardedxrpc.Client{"self-review": careful, "subagent": hasty} {
		if _, err := client.Send(ctx, batchctx.Reply(reader.Post("Why Go?").URI, "It is simple.").WithLabel("reviewerMode", mode)); err != nil {
			log.Fatal(err)
		}
	}

	report, err := ledger.Report(ctx, ledgerfile.ReportOptions{By: "reviewerMode"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Callouts()[0])
	// Output:
	// known bot measured nothing where reviewerMode is "subagent" while 1 write went out: it did not run on 1 item
}

// Replay shows what a guard would have refused, before it is turned on.
func Example_replay() {
	ctx, ledger, pds := context.Background(), ledgerfile.Memory(), mockpds.NewServer()
	client := guardedxrpc.New(pds.Account("agent.test").Client(), guardedxrpc.WithLedger(ledger))
	if _, err := client.Send(ctx, batchctx.Reply(pds.Account("reader.test").Post("Why Go?").URI, "Why not?")); err != nil {
		log.Fatal(err)
	}

	err := guardedxrpc.Replay(ctx, func(r guardedxrpc.Replayed) error {
		for _, v := range r.Violations() {
			fmt.Println(v)
		}
		return nil
	}, guardedxrpc.WithLedger(ledger), guardedxrpc.WithGuard(guards.ClosingQuestion{}))
	if err != nil {
		log.Fatal(err)
	}
	// Output: closing question: reply 1 closes with a question
}

func ExampleLedger_Handling() {
	ctx, ledger, pds := context.Background(), ledgerfile.Memory(), mockpds.NewServer()
	agent := pds.Account("agent.test")
	account, mention := agent.DID, pds.Account("reader.test").Post("@agent.test Is there rye today?")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.RequireApproval())
	receipt, _ := client.Send(ctx, batchctx.Reply(mention.URI, "No."))
	if err := ledger.Reject(ctx, receipt.Batch, "owner", "too curt"); err != nil {
		log.Fatal(err)
	}

	h, err := ledger.Handling(ctx, account, mention.URI, time.Time{})
	if err != nil {
		log.Fatal(err)
	}
	if h.IsOpen() {
		fmt.Println("draft again; the last answer was", h.Status, "because:", h.Reason)
	}
	// Output: draft again; the last answer was rejected because: too curt
}
