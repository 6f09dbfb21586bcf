// Package filestore keeps a ledger's rows as the lines of a file.
//
// It holds no descriptor between calls, so a ledger that is never closed leaks
// none, and a file that a repair replaced is noticed by every process.
package filestore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// Store is a [journal.Store].
type Store struct {
	path string

	// What the reader has seen.
	offset int64
	lines  int64
	last   []byte      // the line that ends at offset
	file   os.FileInfo // as it was then

	broken error // a failed sync: what is on the disk can no longer be known
}

// Open returns the store at path, creating the file and its directory if need
// be.
func Open(path string) (*Store, error) {
	if err := create(path); err != nil {
		return nil, named(path, err)
	}
	resolved, err := resolve(path)
	if err != nil {
		return nil, named(path, err)
	}
	return &Store{path: resolved}, nil
}

func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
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
	return errors.Join(f.Chmod(0o600), syncDir(path))
}

// Update implements [journal.Store].
func (s *Store) Update(ctx context.Context, r journal.Reader, decide func() ([][]byte, error)) error {
	if s.broken != nil {
		return s.broken
	}
	if s.offset == 0 {
		// If this fails, the read under the lock finds out why.
		_ = s.withFile(func(f *os.File) error { return s.readAhead(f, r) })
	}
	unlock, err := lock(ctx, s.path)
	if err != nil {
		return named(s.path, err)
	}
	defer unlock()

	var declined error
	err = s.withFile(func(f *os.File) error {
		if err := s.catchUp(f, r); err != nil {
			return err
		}
		var rows [][]byte
		if rows, declined = decide(); declined != nil || len(rows) == 0 {
			return declined
		}
		return s.append(f, r, append(bytes.Join(rows, []byte("\n")), '\n'))
	})
	if declined != nil {
		return declined
	}
	return named(s.path, err)
}

func (s *Store) withFile(fn func(*os.File) error) error {
	f, err := os.OpenFile(s.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return fn(f)
}

// readAhead does the first read, which may be long, without keeping other
// processes waiting. Only what precedes a newline is sure to stay as it is.
func (s *Store) readAhead(f *os.File, r journal.Reader) (err error) {
	if s.file, err = f.Stat(); err != nil {
		return err
	}
	if endsWith(f, s.file.Size(), []byte("\n")) {
		_, err = s.read(f, r)
	}
	return err
}

// catchUp shows r the whole file, and leaves it ending in a newline.
func (s *Store) catchUp(f *os.File, r journal.Reader) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if s.offset > 0 && !s.continues(f, info) {
		s.offset, s.lines, s.last = 0, 0, nil
		r.Reset()
	}
	if s.file = info; info.Size() == s.offset {
		return nil
	}
	tail, err := s.read(f, r)
	if err != nil || len(tail) == 0 {
		return err
	}
	return s.mend(f, r, tail)
}

// continues reports whether f is still the file that was read, at most
// appended to.
func (s *Store) continues(f *os.File, info os.FileInfo) bool {
	edited := info.Size() == s.file.Size() && !info.ModTime().Equal(s.file.ModTime())
	return !edited && os.SameFile(info, s.file) && endsWith(f, s.offset, s.last)
}

// endsWith reports whether the first size bytes of f end with suffix.
func endsWith(f *os.File, size int64, suffix []byte) bool {
	got := make([]byte, len(suffix))
	_, err := f.ReadAt(got, size-int64(len(got)))
	return err == nil && bytes.Equal(got, suffix)
}

// read shows r the whole lines from s.offset to the end of s.file, and returns
// what follows them.
func (s *Store) read(f *os.File, r journal.Reader) (tail []byte, err error) {
	for lines := newLines(f, s.offset, s.file.Size()); ; {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			return line, nil
		}
		if err == nil {
			err = r.Row(line)
		}
		if err != nil {
			return nil, s.unreadable(line, err)
		}
		s.offset, s.lines, s.last = s.offset+int64(len(line)), s.lines+1, append(s.last[:0], line...)
	}
}

// append writes at the end of the last whole line, and shows r the result. If
// the write is cut short, the next holder of the lock finds a torn tail.
func (s *Store) append(f *os.File, r journal.Reader, data []byte) error {
	if _, err := f.WriteAt(data, s.offset); err != nil {
		return err
	}
	// Reading goes on while the disk is busy. Nobody can act on those rows
	// before the sync ends, or ever if it fails.
	read := make(chan error)
	go func() { read <- s.catchUp(f, r) }()
	syncErr, readErr := f.Sync(), <-read
	if syncErr != nil {
		s.broken = named(s.path, fmt.Errorf("a sync failed, so it must be opened again: %w", syncErr))
	}
	return cmp.Or(syncErr, readErr)
}

// Scan implements [journal.Store].
func (s *Store) Scan(_ context.Context, n int64, visit func([]byte) error) error {
	f, err := os.Open(s.path)
	if err != nil {
		return named(s.path, err)
	}
	defer f.Close()
	lines := newLines(f, 0, math.MaxInt64)
	for i := range n {
		line, err := lines.next()
		if err == nil {
			err = visit(line)
		}
		if err != nil {
			return named(s.path, fmt.Errorf("line %d: %w", i+1, err))
		}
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
