package ledgerfile

import (
	"context"
	"path/filepath"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/upkeep"
)

// ErrRewriting is wrapped by the error for long work that a compaction, an erasure
// or a repair got in the way of. Try it again.
var ErrRewriting = ledger.ErrRewriting

// UpkeepOptions are for [Ledger.Compact] and [Ledger.Erase]. With DryRun they only
// say what they would do. Progress, if set, is called for each entry that is read.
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
	if err := l.ledger().Opened(); err != nil {
		return Compaction{}, err
	}
	archive, err := filepath.Abs(archive)
	if err != nil {
		return Compaction{}, err
	}
	return upkeep.Compact(ctx, l.ledger(), before, archive, o)
}

// DropUnusedBlobs deletes the kept files that no unfinished batch names and that have
// not been used for a day, and counts them. Sending does the same from time to time.
func (l *Ledger) DropUnusedBlobs(ctx context.Context) (int, error) {
	return l.ledger().SweepBlobs(ctx)
}

// Erase removes the texts addressed to did from the ledger, and from those of its
// archives that are still where they were written. It finds the conversations in which
// did has been sent a message; convos names any others. Others may use the ledger
// meanwhile.
func (l *Ledger) Erase(ctx context.Context, did syntax.DID, convos []string, o UpkeepOptions) (Erasure, error) {
	return upkeep.Erase(ctx, l.ledger(), upkeep.Person{DID: did, Convos: convos}, o)
}
