package ledgerfile

import (
	"context"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/upkeep"
	"github.com/bskyguard/bskyguard/internal/migrate"
)

// Copy appends the entries of src to dst, byte for byte, and returns how many
// it appended, also with an error. It moves a ledger between a file and
// PostgreSQL, or backs one up. The images that src keeps for its drafts go too.
//
// dst must be empty or hold only the first entries of src; otherwise nothing is
// written. So a second Copy finishes one that was interrupted, or adds what src
// has gained since. src may be in use meanwhile, and dst must not be.
//
// In dst the items that could still go out are [AwaitingApproval], because src may have
// sent or rejected them since. That is recorded only with the first write to dst, so
// reading it does not keep a later Copy from bringing it up to date.
func Copy(ctx context.Context, dst, src *Ledger) (rows int64, err error) {
	rows, err = dst.store().CopyFrom(ctx, src.store())
	if err != nil {
		return rows, fmt.Errorf("copying the ledger: %w", err)
	}
	return rows, nil
}

// A Loss is a damaged entry or image that [Repair] could not save. Line is the entry's number,
// or 0 for an image, and Cause says what is wrong. Type, Batch and DID are what could still be
// read of it, and may be empty. A verdict or an opt-out of that DID must be recorded again.
type Loss = ledger.Loss

// Repair makes the damaged ledger file at path sound again, and returns what was
// lost. A sound ledger is left as it is. Other processes may keep it open meanwhile.
//
// If anything was lost, the ledger is left paused. A lost entry may have recorded a
// send, so the unsent items of its batch become [Unknown]; if its batch cannot be
// told, so do those of every earlier one.
func Repair(ctx context.Context, path string) ([]Loss, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	return migrate.RepairFile(ctx, path)
}

// ErrRewriting is wrapped by the error for long work that a compaction, an erasure
// or a repair got in the way of. Try it again.
var ErrRewriting = ledger.ErrRewriting

// UpkeepOptions are for [Ledger.Compact] and [Ledger.Erase]. With DryRun they only
// say what they would do. Progress, if set, is called for each entry that is read.
// Account, if set, leaves what other accounts wrote as it is.
type UpkeepOptions = upkeep.Options

// A Compaction counts the Batches and Rows that went to the Archive, and in Kept
// the batches that stay although they are old enough. Marshal it with encoding/json.
type Compaction = upkeep.Compaction

// An Erasure counts the Texts that were removed, in the ledger and in each of its
// Archives. UnknownConvos have drafts, but no entry says who is in them. Marshal it
// with encoding/json.
type Erasure = upkeep.Erasure

// Compact moves the batches that finished before a time, and the older skips, to a
// new ledger file at the path archive. What a guard still needs stays. Others may
// use the ledger meanwhile.
func (l *Ledger) Compact(ctx context.Context, before time.Time, archive string, o UpkeepOptions) (Compaction, error) {
	return upkeep.Compact(ctx, l.store(), before, archive, o)
}

// DropUnusedBlobs deletes the kept files that no unfinished batch names and that have
// not been used for a day, and counts them. Sending does the same from time to time.
func (l *Ledger) DropUnusedBlobs(ctx context.Context) (int, error) {
	return l.store().SweepBlobs(ctx)
}

// Erase removes the texts addressed to did from the ledger, and from those of its
// archives that are still where they were written. It finds the conversations in which
// did has been sent a message; convos names any others. Others may use the ledger
// meanwhile.
func (l *Ledger) Erase(ctx context.Context, did syntax.DID, convos []string, o UpkeepOptions) (Erasure, error) {
	return upkeep.Erase(ctx, l.store(), did, convos, o)
}
