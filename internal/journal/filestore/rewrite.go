package filestore

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/gofrs/flock"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// nextSuffix ends the name of the file that a rewrite will put in the ledger's place.
const nextSuffix = ".rewriting"

// rewriter is a [journal.Rewrite].
type rewriter struct {
	// store is its own, because a Store remembers how far its one reader has come.
	store    *Store
	original os.FileInfo
	only     *flock.Flock // excludes other rewrites
	held     *held        // after Lock

	next *os.File
	rows *bufio.Writer
}

// Rewrite implements [journal.Rewriter].
func (s *Store) Rewrite(ctx context.Context) (_ journal.Rewrite, err error) {
	defer func() { err = named(s.path, err) }()
	r := &rewriter{store: &Store{reader: reader{path: s.path}}, only: flock.New(s.path+nextSuffix+".lock", flock.SetPermissions(0o600))}
	if r.original, err = os.Stat(s.path); err != nil {
		return nil, err
	}
	if visitingAsRoot(r.original) {
		return nil, errors.New("its owner could not open a file that root made; run this as the user who owns it")
	}
	if ok, err := r.only.TryLock(); !ok {
		return nil, cmp.Or(err, journal.ErrRewriting)
	}
	if r.next, err = os.OpenFile(s.path+nextSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
		r.rows, err = bufio.NewWriterSize(r.next, readAtOnce), r.next.Chmod(r.original.Mode().Perm())
	}
	if err != nil {
		r.Close(ctx)
		return nil, err
	}
	return r, nil
}

// Read implements [journal.Rewrite]. Like any reader it takes the lock for each
// piece, so as not to see lines that a failing writer is about to take back.
func (r *rewriter) Read(ctx context.Context, from journal.Mark) (rows []journal.Row, last bool, err error) {
	h := r.held
	if h == nil {
		if h, err = r.store.hold(ctx, from.End); err != nil {
			return nil, false, named(r.store.path, err)
		}
		defer h.unlock()
	}
	defer h.close()
	h.end = from.End
	if rows, last, err = h.read(from); err == nil && !os.SameFile(r.original, r.store.file) {
		err = journal.ErrReplaced
	}
	return rows, last, named(h.path, cmp.Or(err, h.readOnly))
}

// Write implements [journal.Rewrite].
func (r *rewriter) Write(_ context.Context, row []byte) error {
	_, _ = r.rows.Write(row) // The next write repeats its error.
	return r.rows.WriteByte('\n')
}

// Flush implements [journal.Rewrite].
func (r *rewriter) Flush(context.Context) error { return cmp.Or(r.rows.Flush(), r.next.Sync()) }

// Lock implements [journal.Rewrite].
func (r *rewriter) Lock(ctx context.Context) (err error) {
	r.held, err = r.store.hold(ctx, 0)
	return named(r.store.path, err)
}

// DropDamaged implements [journal.Rewrite]. It also removes the copy of the
// ledger that a killed repair leaves.
func (r *rewriter) DropDamaged(drop func(row []byte) bool) (dropped int, _ error) {
	aside := r.store.path + asideSuffix
	for _, leftover := range []string{r.store.path + repairSuffix, aside + nextSuffix} {
		if err := os.Remove(leftover); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	lines, err := os.ReadFile(aside)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	var kept []byte
	for line := range bytes.Lines(lines) {
		if drop(line) {
			dropped++
		} else {
			kept = append(kept, line...)
		}
	}
	if dropped == 0 {
		return 0, nil
	}
	if err := appendSynced(aside+nextSuffix, kept); err != nil {
		return 0, err
	}
	return dropped, cmp.Or(os.Rename(aside+nextSuffix, aside), SyncDir(aside))
}

// Commit implements [journal.Rewrite].
func (r *rewriter) Commit(ctx context.Context) error {
	if err := cmp.Or(r.Flush(ctx), r.next.Close()); err != nil {
		return err
	}
	return named(r.store.path, replace(r.store.path, r.next.Name()))
}

// Close implements [journal.Rewrite].
func (r *rewriter) Close(context.Context) {
	if r.held != nil {
		r.held.release()
	}
	if r.next != nil {
		_ = r.next.Close()
		_ = os.Remove(r.next.Name())
	}
	_ = r.only.Unlock()
}
