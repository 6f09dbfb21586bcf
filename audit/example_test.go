package audit_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func ExampleAuditor() {
	server, err := mockpds.Listen("")
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	shop := server.Account("shop.test")
	ctx, pds, ledger, did := context.Background(), server.URL(), ledgerfile.Memory(), shop.DID

	a := &audit.Auditor{Client: atclient.NewAPIClient(pds), Ledger: ledger, Account: did}
	report, err := a.Audit(ctx, time.Time{})
	fmt.Println(len(report.Outside), err)

	shop.Post("Written in the app.")
	report, err = a.Audit(ctx, time.Time{})
	fmt.Println(report.Outside[0].Text, err)
	// Output:
	// 0 <nil>
	// Written in the app. <nil>
}
