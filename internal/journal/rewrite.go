package journal

import (
	"context"
	"errors"
	"time"
)

// A Rewriter is a Store whose rows can be replaced while others use it.
type Rewriter interface {
	// Rewrite does not wait: it fails if another is under way.
	Rewrite(ctx context.Context) (Rewrite, error)
}

// A Rewrite makes new rows for a store, which others see all at once at Commit,
// or never. They may go on appending until Lock.
type Rewrite interface {
	// Read returns some of the old rows that follow from, and whether they are
	// the last so far. It returns ErrReplaced if a repair came in between. Once
	// Write has been called, each Read must start where the last one ended.
	Read(ctx context.Context, from Mark) (rows []Row, last bool, err error)
	Write(ctx context.Context, row []byte) error
	// Flush does the slow part of storing what was written, ahead of Lock.
	Flush(ctx context.Context) error
	// Lock takes the store's lock until Close.
	Lock(ctx context.Context) error
	// DropDamaged removes the rows that drop picks from those that were set
	// aside as damaged, and counts them. It needs the lock, and no Commit.
	DropDamaged(drop func(row []byte) bool) (int, error)
	// Commit also discards the index. After an error it may yet have happened.
	Commit(ctx context.Context) error
	Close(ctx context.Context)
}

// ErrRewriting is the error for a rewrite that another is in the way of.
var ErrRewriting = errors.New("another compact or erase is under way; try again when it has ended")

// Rewrite begins to replace the ledger's rows.
func (j *Journal) Rewrite(ctx context.Context) (Rewrite, error) {
	store, ok := j.store.(Rewriter)
	if !ok {
		return nil, errors.New("only a ledger in a file or a database can be rewritten")
	}
	return store.Rewrite(ctx)
}

// Finished reports whether none of b's items is in doubt, or can go out from now
// on without a new approval.
func (b *Batch) Finished(now time.Time) bool {
	for i := range b.Items {
		if _, until := b.clears(i); until.After(now) {
			return false
		}
	}
	return len(b.In(now, AwaitingApproval, Ready, Failed, Unknown)) == 0
}
