package upkeep

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/migrate"
)

// An archive is a ledger file of its own. The ledger names it in an entry before it
// is made, so that erase finds it. Batches then move in steps, each of which is on
// the disk in the archive before it leaves the ledger. A kill therefore loses
// nothing, but can leave one step's batches in both.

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

// dropUnmoved takes out of an archive what a killed compaction left in the ledger
// too. inLedger says whether the ledger has an entry.
func dropUnmoved(ctx context.Context, archive *ledger.Store, inLedger func(*ledger.Entry) bool) error {
	var unmoved []*ledger.Entry
	note := func(e *ledger.Entry) error {
		if inLedger(e) {
			unmoved = append(unmoved, e)
		}
		return nil
	}
	r := archive.Reader()
	if err := r.Visit(ctx, note); err != nil || len(unmoved) == 0 {
		return err
	}
	return r.Rewrite(ctx, note, func(w ledger.Rewriter) error { return w.Delete(unmoved) })
}

// addToArchive stores entries durably, under the numbers that they had in the ledger.
func addToArchive(ctx context.Context, archive *ledger.Store, entries []*ledger.Entry) error {
	slices.SortFunc(entries, func(a, b *ledger.Entry) int { return int(a.Seq() - b.Seq()) })
	return archive.Import(ctx, func(yield func(*ledger.Entry, error) bool) {
		for _, e := range entries {
			if !yield(e, nil) {
				return
			}
		}
	})
}
