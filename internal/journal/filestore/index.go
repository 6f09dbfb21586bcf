package filestore

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"github.com/gofrs/flock"

	"github.com/bskyguard/bskyguard/internal/journal"
)

const (
	// The index file starts with a slot for the head, and pages are appended.
	// It is never synced: what a power cut loses fails its checksum.
	indexSuffix = ".index"
	headSize    = 512
)

// indexWriter is a [journal.IndexWriter].
type indexWriter struct {
	reader
	lock *flock.Flock

	out   *os.File // the index, or after Clear the file that will replace it
	pages *bufio.Writer
	end   int64
}

// WriteIndex implements [journal.Store].
func (s *Store) WriteIndex(ctx context.Context) (journal.IndexWriter, error) {
	if info, err := os.Stat(s.path); err != nil || visitingAsRoot(info) {
		return nil, cmp.Or(err, errors.New("the ledger's owner could not open an index that root made"))
	}
	w := &indexWriter{reader: reader{path: s.path}, lock: flock.New(s.path+indexSuffix+".lock", flock.SetPermissions(0o600))}
	if ok, err := w.lock.TryLock(); !ok {
		return nil, cmp.Or(err, errors.New("another process is writing the index"))
	}
	f, err := os.OpenFile(s.path+indexSuffix, os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		w.index = f
		err = w.appendTo(f)
	}
	if err != nil {
		w.Close(ctx)
		return nil, err
	}
	return w, nil
}

func (w *indexWriter) appendTo(f *os.File) error {
	end, err := f.Seek(0, io.SeekEnd)
	w.out, w.end = f, max(end, headSize)
	w.pages = bufio.NewWriterSize(io.NewOffsetWriter(f, w.end), 64<<10)
	return err
}

// Size implements [journal.IndexWriter].
func (w *indexWriter) Size() int64 { return w.end }

// Clear implements [journal.IndexWriter].
func (w *indexWriter) Clear() error {
	f, err := os.OpenFile(w.path+indexSuffix+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return w.appendTo(f)
}

// Add implements [journal.IndexWriter].
func (w *indexWriter) Add(_ context.Context, page []byte) (int64, error) {
	n, err := w.pages.Write(page)
	w.end += int64(n)
	return w.end - int64(n), err
}

// Commit implements [journal.IndexWriter]. Dropped pages stay, for the processes
// that still read them, until the index is next written whole.
func (w *indexWriter) Commit(_ context.Context, head []byte, _ []journal.Ref) error {
	if err := w.pages.Flush(); err != nil {
		return err
	}
	slot := make([]byte, headSize)
	binary.BigEndian.PutUint16(slot, uint16(copy(slot[2:], head)))
	if _, err := w.out.WriteAt(slot, 0); err != nil || w.out == w.index {
		return err
	}
	// Windows cannot rename a file that is open, or over one.
	if err := errors.Join(w.out.Close(), w.index.Close()); err != nil {
		return err
	}
	return os.Rename(w.out.Name(), w.index.Name())
}

// Close implements [journal.IndexWriter].
func (w *indexWriter) Close(context.Context) {
	if w.out != w.index {
		_ = w.out.Close()
		_ = os.Remove(w.out.Name())
	}
	w.close()
	_ = w.lock.Unlock()
}
