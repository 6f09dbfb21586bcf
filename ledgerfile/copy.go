package ledgerfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// copyChunk is about how many bytes Copy holds, and appends at once.
const copyChunk = 1 << 20

// Copy appends the entries of src to dst, byte for byte, and returns how many
// it appended, also with an error. It moves a ledger between a file and
// PostgreSQL, or backs one up. The images that src keeps for its drafts go too.
//
// dst must be empty or hold only the first entries of src; otherwise nothing is
// written. So a second Copy finishes one that was interrupted, or adds what src
// has gained since. src may be in use meanwhile, and dst must not be.
func Copy(ctx context.Context, dst, src *Ledger) (rows int64, err error) {
	c := copier{dst: dst.journal(), src: src.journal()}
	next, stop := iter.Pull2(c.existing(ctx))
	defer stop()

	var n int64
	err = src.journal().Rows(ctx, func(row []byte) error {
		if row = journal.Trim(row); len(row) == 0 {
			return nil
		}
		n++
		have, err, ok := next()
		switch {
		case !ok:
			return c.add(ctx, row)
		case err == nil && !bytes.Equal(have, row):
			return fmt.Errorf("the destination has a history of its own: entry %d differs; copy to an empty ledger", n)
		}
		return err
	})
	if err == nil {
		var more bool
		if _, err, more = next(); more && err == nil {
			err = fmt.Errorf("the destination has more entries than the source's %d; copy to an empty ledger", n)
		}
	}
	if err == nil {
		err = c.flush(ctx)
	}
	if err != nil {
		return c.copied, fmt.Errorf("copying the ledger: %w", err)
	}
	return c.copied, nil
}

// A copier appends rows to dst in chunks.
type copier struct {
	dst, src *journal.Journal
	had      int64 // rows of dst, blank ones too, before the copy
	copied   int64

	chunk [][]byte
	size  int

	blobsCopied bool
}

// existing yields the entries that dst already has, and counts its rows.
func (c *copier) existing(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		stopped := errors.New("stopped")
		err := c.dst.Rows(ctx, func(row []byte) error {
			c.had++
			if row = journal.Trim(row); len(row) > 0 && !yield(row, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(nil, err)
		}
	}
}

func (c *copier) add(ctx context.Context, row []byte) error {
	c.chunk, c.size = append(c.chunk, bytes.Clone(row)), c.size+len(row)
	if c.size < copyChunk {
		return nil
	}
	return c.flush(ctx)
}

// copyBlobs goes before any row, so that an interrupted copy has no draft without
// its image. Once is enough: a blob is kept before its seal is, and the rows to
// copy were counted before this.
func (c *copier) copyBlobs(ctx context.Context) error {
	if c.blobsCopied {
		return nil
	}
	err := c.dst.CopyBlobs(ctx, c.src)
	namesBlobs := func(row []byte) bool { return bytes.Contains(row, []byte(`"blobs":[`)) }
	if errors.Is(err, journal.ErrNoBlobStore) && !slices.ContainsFunc(c.chunk, namesBlobs) {
		return nil
	}
	c.blobsCopied = err == nil
	return err
}

func (c *copier) flush(ctx context.Context) error {
	if err := c.copyBlobs(ctx); err != nil {
		return err
	}
	if err := c.dst.AppendRows(ctx, c.had+c.copied, c.chunk); err != nil {
		return err
	}
	c.copied += int64(len(c.chunk))
	c.chunk, c.size = nil, 0
	return nil
}
