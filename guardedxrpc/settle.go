package guardedxrpc

import (
	"context"
	"errors"
	"fmt"

	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Settle looks on the platform for each of the account's unknown items, and
// records those that it finds as sent. It sends nothing. It returns the receipt
// of every batch that had such an item, and the errors of lookups that failed.
//
// An item that is not found stays unknown, since it may yet arrive: [Resume]
// sends a create again safely, and [ledgerfile.Ledger.Resolve] takes a person's
// word for the rest.
func Settle(ctx context.Context, c lexutil.LexClient) ([]ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return nil, err
	}
	var batches []string
	var claims []*journal.Claim
	err = decide(ctx, s.ledger, func(tx *journal.Tx) error {
		seen := map[*journal.Claim]bool{nil: true}
		for _, b := range tx.Open(journal.Unknown) {
			if b.Account != s.account {
				continue
			}
			batches = append(batches, b.ID)
			for _, i := range b.In(tx.Now, journal.Unknown) {
				if claim := tx.Claim(b.Items[i].Claim); !seen[claim] {
					seen[claim], claims = true, append(claims, new(*claim))
				}
			}
		}
		return nil
	})

	errs, f := []error{err}, s.finder()
	for _, claim := range claims {
		sighting := look(ctx, f, claim)
		if sighting.failed {
			errs = append(errs, unavailable(fmt.Errorf("batch %s: %w", claim.Batch, sighting.doubt)))
		} else if _, err := settle(ctx, s.ledger, claim, sighting); err != nil {
			return nil, unavailable(err)
		}
	}
	var receipts []ledgerfile.Receipt
	for _, id := range batches {
		r, err := s.receipt(ctx, id)
		if err != nil {
			return receipts, err
		}
		receipts = append(receipts, r)
	}
	return receipts, errors.Join(errs...)
}
