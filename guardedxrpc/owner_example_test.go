package guardedxrpc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func ExampleEdit() {
	ctx, pds := context.Background(), mockpds.NewServer()
	defer pds.Close()
	agent := pds.Account("agent.test")
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()), guardedxrpc.RequireApproval())
	draft, _ := client.Send(ctx, batchctx.Post("We open at nien."))

	edited, err := guardedxrpc.Edit(ctx, client, draft.Batch, 0, "owner", "We open at nine.")
	if err != nil {
		log.Panic(err)
	}
	_, err = client.Resume(ctx, edited.Batch)
	fmt.Println(agent.Posts()[0].Text(), err)
	// Output: We open at nine. <nil>
}

func ExampleUndo() {
	ctx, pds := context.Background(), mockpds.NewServer()
	defer pds.Close()
	client := guardedxrpc.New(pds.Account("agent.test").Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
	receipt, _ := client.Send(ctx, batchctx.Post("Everything is free today."))

	list, err := guardedxrpc.ListUndo(ctx, client, ledgerfile.UndoScope{Batch: receipt.Batch})
	if err != nil {
		log.Panic(err)
	}
	// Show the list to the owner, and ask.
	list, err = guardedxrpc.Undo(ctx, client, list.Scope, "owner", nil)
	fmt.Println(list.Items[0].Result, err)
	// Output: deleted <nil>
}
