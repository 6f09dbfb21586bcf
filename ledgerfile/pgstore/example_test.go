package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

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
