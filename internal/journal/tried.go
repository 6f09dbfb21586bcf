package journal

import (
	"context"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// EachTried visits, newest first, the account's claims whose latest attempt began
// at or after since. The ledger is locked for a page of them at a time.
func (j *Journal) EachTried(ctx context.Context, account syntax.DID, since time.Time, visit func(*Tx, *Claim)) (err error) {
	for s := under(hashed(account.String())).from(moment(since)); s.low < s.high && err == nil; {
		err = j.View(ctx, func(tx *Tx) error {
			for id := range page(tx.index, attempts, &s, true, batchesPerPage) {
				if c := tx.Claim(id); c != nil {
					visit(tx, c)
				}
			}
			return nil
		})
	}
	return err
}

// SurelyDeleted is [Tx.Deleted] without the deletes whose outcome is unknown.
func (tx *Tx) SurelyDeleted(c *Claim, uri syntax.ATURI) bool {
	for _, id := range deletes.ascend(tx.index, under(hashed(c.Account.String(), uri.String())).after(number(c.row))) {
		if later := tx.Claim(id); later != nil && later.State == Sent {
			return true
		}
	}
	return false
}
