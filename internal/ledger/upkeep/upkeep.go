// Package upkeep moves finished batches out of a ledger, and erases what was said
// to a person, while agents go on using it. docs/ledger.md describes it.
//
// Both read the whole ledger without its lock, to decide. They take the lock only
// to catch up with the entries that came meanwhile, and to make their change.
package upkeep

import (
	"context"
	"errors"
	"os"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/migrate"
)

// Options are what compacting and erasing have in common.
type Options struct {
	DryRun   bool   // only say what would be done
	Progress func() // if not nil, it is called for each entry that is read
	// Account, if set, leaves what other accounts wrote as it is.
	Account syntax.DID
}

func (o Options) covers(account syntax.DID) bool { return o.Account == "" || o.Account == account }

// counting returns visit, with a call of Progress before it.
func (o Options) counting(visit func(*ledger.Entry) error) func(*ledger.Entry) error {
	return func(e *ledger.Entry) error {
		if o.Progress != nil {
			o.Progress()
		}
		return visit(e)
	}
}

// withArchive calls use with the archive at path, which must exist.
func withArchive(ctx context.Context, path string, use func(*ledger.Store) error) error {
	if _, err := os.Stat(path); err != nil { // Opening it would make an empty one.
		return errors.Unwrap(err)
	}
	archive, err := migrate.OpenFile(ctx, path, migrate.Options{})
	if err != nil {
		return err
	}
	return errors.Join(use(archive), archive.Close())
}
