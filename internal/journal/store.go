package journal

import (
	"context"
	"errors"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

// A Store keeps rows in order and never changes one. Beside them it keeps the
// pages of the index, which mean nothing to it. Its errors name the store.
//
// The journal calls Next, Current, Kept and Stamp one at a time, and the other
// methods at any time.
type Store interface {
	Source

	// Next returns rows that follow from, no more than are quick to read. If
	// they are the last, it also returns the lock, which excludes every other
	// user of the storage in any process. It returns ErrReplaced if the
	// storage does not hold from.
	Next(ctx context.Context, from Mark) ([]Row, Lock, error)

	// Current reports whether the store can tell, without its lock, that mark
	// is the end of the rows and that they are durable.
	Current(mark Mark) bool

	// Kept returns an error if the rows up to seen, which an open ledger has
	// acted on, are gone for no known reason.
	Kept(ctx context.Context, seen Mark) error

	// Stamp describes the storage as Next or Commit last left it, for Holds.
	Stamp() string

	// Scan visits the first n rows, without the lock. A row's Data is valid
	// only during the visit.
	Scan(ctx context.Context, n int64, visit func(Row) error) error

	// Unreadable returns the error for row n, from 1, which failed to decode.
	Unreadable(n int64, row []byte, err error) error

	// WriteIndex begins a change to the index. It does not wait: it fails if
	// another is under way, or if the index cannot be written.
	WriteIndex(ctx context.Context) (IndexWriter, error)

	// Blobs returns where the files that drafts name are kept.
	Blobs() BlobStore

	Close() error
}

// ErrReplaced says that a store's rows must be read again from the start.
var ErrReplaced = errors.New("the ledger was replaced")

// A Source reads single rows and pages. What is not there comes back empty or
// wrong, and the journal finds that out from its checksum. An error means that
// the storage could not be asked.
type Source interface {
	Row(ctx context.Context, ref Ref) ([]byte, error)
	// Holds reports whether mark was taken in this very ledger.
	Holds(ctx context.Context, mark Mark) (bool, error)

	// Head returns what the last change to the index committed.
	Head(ctx context.Context) ([]byte, error)
	Page(ctx context.Context, ref Ref) ([]byte, error)
}

// A Lock is a store while nobody else can append to it.
type Lock interface {
	Source
	// Append adds rows to what Commit will write, and says where they will be.
	Append(rows [][]byte) ([]Row, error)
	// Commit writes the appended rows, makes durable every row that Next has
	// returned or Append has added, and frees the lock whatever happens.
	Commit(ctx context.Context) error
}

// An IndexWriter is a change to a store's index, which others see whole or not
// at all. It need not be durable.
type IndexWriter interface {
	Source
	// Size returns the bytes that pages take up, if dropped ones still do.
	Size() int64
	// Clear starts an index without the present pages, which can still be read.
	Clear() error
	// Add stores a page, and returns its place, which is above zero.
	Add(ctx context.Context, page []byte) (at int64, err error)
	Commit(ctx context.Context, head []byte, dropped []Ref) error
	// Close abandons a change that was not committed.
	Close(ctx context.Context)
}

// A Ref says where a row or a page is, and what it must be.
type Ref = tree.Ref

// A Row is a row and its place, in units of the store's choosing. The first
// starts at 0, and each of the others at the End of the one before.
type Row struct {
	At, End int64
	Data    []byte
}

// Ref returns the Ref of r.
func (r Row) Ref() Ref { return Ref{At: r.At, Len: r.End - r.At, Sum: tree.Sum(Trim(r.Data))} }

// Matches reports whether row is the one that ref stands for.
func Matches(ref Ref, row []byte) bool {
	row = Trim(row)
	return len(row) > 0 && tree.Sum(row) == ref.Sum
}

// A Mark is a place between two rows. The zero Mark is the start.
type Mark struct {
	Rows  int64 // before it
	End   int64
	Last  Ref    // the last row before it that is not blank, if any
	Stamp string // only in a checkpoint
}
