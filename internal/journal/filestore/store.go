// Package filestore keeps a ledger's rows as the lines of a file, and its index
// in a file beside it.
//
// It holds no descriptor between calls, so a ledger that is never closed leaks
// none, and a file that a repair replaced is noticed by every process.
package filestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// readAtOnce is about the most bytes that one hold of the lock reads.
const readAtOnce = 256 << 10

// Store is a [journal.Store]. A row's place is its offset in the file.
type Store struct {
	reader

	file     os.FileInfo // as it was when last locked
	unsynced bool        // rows were read whose writer may have died before its sync
	unended  bool        // the last row was read, but its newline could not be written
	rewrites int         // how many this ledger knows of, or -1 before its first call
	broken   error       // a failed sync: what is on the disk can no longer be known
}

// Open returns the store at path, creating the file and its directory if need
// be. It neither reads the file nor waits for its lock.
func Open(path string) (*Store, error) {
	if err := create(path); err != nil {
		return nil, named(path, err)
	}
	resolved, err := resolve(path)
	if err != nil {
		return nil, named(path, err)
	}
	return &Store{reader: reader{path: resolved}, rewrites: -1}, nil
}

func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if unwritable(err) {
		if info, statErr := os.Stat(path); statErr == nil && info.Mode().IsRegular() {
			return nil
		}
	}
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errNotRegular
	}
	if info.Size() > 0 {
		return nil
	}
	return errors.Join(f.Chmod(0o600), SyncDir(path))
}

// Next implements [journal.Store].
func (s *Store) Next(ctx context.Context, from journal.Mark) ([]journal.Row, journal.Lock, error) {
	if s.broken != nil {
		return nil, nil, s.broken
	}
	h, err := s.hold(ctx, from.End)
	if err != nil {
		return nil, nil, named(s.path, err)
	}
	if s.Current(from) {
		return nil, h, nil
	}
	rows, last, err := h.read(from)
	if err != nil || !last {
		h.release()
		return rows, nil, named(s.path, err)
	}
	return rows, h, nil
}

// Current implements [journal.Store].
func (s *Store) Current(mark journal.Mark) bool {
	if s.file == nil || s.file.Size() != mark.End || s.unsynced || s.broken != nil {
		return false
	}
	info, err := os.Stat(s.path)
	return err == nil && os.SameFile(info, s.file) && info.Size() == mark.End && info.ModTime().Equal(s.file.ModTime())
}

// read returns some of the whole lines that follow from, and whether they are the
// last. If so, it leaves the file ending in a newline.
func (h *held) read(from journal.Mark) (rows []journal.Row, last bool, err error) {
	s := h.store
	if h.ledger, err = os.Open(s.path); err != nil {
		return nil, false, err
	}
	info, err := h.ledger.Stat()
	if err != nil {
		return nil, false, err
	}
	before := s.file
	if s.file = info; from.Rows > 0 {
		replaced := before != nil && (!os.SameFile(info, before) || info.Size() == before.Size() && !info.ModTime().Equal(before.ModTime()))
		if !replaced && s.unended && info.Size() == from.End-1 {
			h.endLine(from.End)
			return nil, true, nil
		}
		if replaced || !reaches(h.ledger, info, from) {
			return nil, false, journal.ErrReplaced
		}
	}
	for lines := newLines(h.ledger, from.End, info.Size()); h.end-from.End < readAtOnce; {
		line, err := lines.next()
		switch {
		case err == nil:
			rows = append(rows, journal.Row{At: h.end, End: h.end + int64(len(line)), Data: bytes.Clone(line)})
			h.end, s.unsynced = h.end+int64(len(line)), true
		case !errors.Is(err, io.EOF):
			return nil, false, err
		case len(line) == 0 || len(rows) > 0:
			// A tail is mended only once the rows before it have proved sound.
			return rows, len(line) == 0, nil
		default:
			rows, err = h.mend(from.Rows+1, line)
			return rows, true, err
		}
	}
	return rows, false, nil
}

// Stamp implements [journal.Store].
func (s *Store) Stamp() string { return stampOf(s.file).String() }

// Scan implements [journal.Store].
func (s *Store) Scan(_ context.Context, n int64, visit func(journal.Row) error) error {
	f, err := os.Open(s.path)
	if err != nil {
		return named(s.path, err)
	}
	defer f.Close()
	lines, at := newLines(f, 0, math.MaxInt64), int64(0)
	for i := range n {
		line, err := lines.next()
		if errors.Is(err, io.EOF) && i == n-1 && len(line) > 0 {
			line, err = append(bytes.Clone(line), '\n'), nil // A read-only file may lack its last newline.
		}
		if err != nil {
			return named(s.path, fmt.Errorf("line %d: %w", i+1, err))
		}
		if err := visit(journal.Row{At: at, End: at + int64(len(line)), Data: line}); err != nil {
			return err
		}
		at += int64(len(line))
	}
	return nil
}

// Close implements [journal.Store].
func (*Store) Close() error { return nil }

func named(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ledger %s: %w", path, err)
}
