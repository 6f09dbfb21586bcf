package ledgerfile

import (
	"context"
	"fmt"
)

// Copy appends the entries of src to dst, byte for byte, and returns how many
// it appended, also with an error. It moves a ledger between a file and
// PostgreSQL, or backs one up. The images that src keeps for its drafts go too.
//
// dst must be empty or hold only the first entries of src; otherwise nothing is
// written. So a second Copy finishes one that was interrupted, or adds what src
// has gained since. src may be in use meanwhile, and dst must not be.
//
// dst knows that it is a copy. Before anything else is recorded in it, the items that
// could still go out become [AwaitingApproval], because src may have sent or
// rejected them since. Reading it changes nothing.
func Copy(ctx context.Context, dst, src *Ledger) (rows int64, err error) {
	rows, err = dst.ledger().CopyFrom(ctx, src.ledger())
	if err != nil {
		return rows, fmt.Errorf("copying the ledger: %w", err)
	}
	return rows, nil
}
