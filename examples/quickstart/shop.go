package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// playShop drafts the padded replies one at a time over a day, for an owner who
// approves each and is away. None has been sent when the third is refused.
func playShop(ctx context.Context, out io.Writer, pds *mockpds.Server) error {
	shop, customer := pds.Account("shop.test"), pds.Account("customer.test")
	ledger := ledgerfile.Memory()
	client := guardedxrpc.New(shop.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.RequireApproval())
	today := time.Now().UTC().Truncate(24 * time.Hour)
	draftAt := func(hour, minute time.Duration, text string) error {
		now := today.Add(hour*time.Hour + minute*time.Minute)
		ledger.SetClock(func() time.Time { return now })
		r, err := client.Send(ctx, batchctx.Reply(customer.Post("I have a question.").URI, text))
		for _, it := range r.Items {
			fmt.Fprintf(out, "   %s  %d graphemes, %s\n", now.Format("15:04"), it.Length, it.State)
		}
		return err
	}

	fmt.Fprintln(out, "\n5. The same three replies, drafted hours apart while the owner is away")
	for _, err := range []error{draftAt(1, 13, padded[1]), draftAt(13, 36, padded[0])} {
		if !errors.Is(err, guardedxrpc.ErrAwaitingApproval) {
			return errors.Join(errors.New("that draft should be waiting for the owner"), err)
		}
	}
	if err := showRefusal(out, draftAt(16, 8, padded[2])); err != nil {
		return err
	}
	pending, err := ledger.Pending(ctx)
	fmt.Fprintf(out, "The owner is asked about %d drafts, and never about the third.\n", len(pending))
	return err
}
