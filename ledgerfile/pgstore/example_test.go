package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

func ExampleOpen() {
	ctx := context.Background()
	ledger, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer ledger.Close()
	client := guardedxrpc.New(&xrpc.Client{Host: os.Getenv("PDS_HOST")}, guardedxrpc.WithLedger(ledger))

	// Log in and set client.Auth as usual. Then, from any replica:
	receipt, err := client.Send(ctx, batchctx.Post("Hello."))
	fmt.Println(receipt, err)
}

// An agent that outgrows one machine takes its history with it.
func Example_copy() {
	ctx := context.Background()
	file, err := ledgerfile.Open("ledger.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	database, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer database.Close()

	rows, err := ledgerfile.Copy(ctx, database, file)
	fmt.Println(rows, err)
}
