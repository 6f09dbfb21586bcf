package filestore

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// held is the file while its lock is held: a [journal.Lock].
type held struct {
	reader
	store  *Store
	unlock func()

	end      int64  // of the last whole line in the file
	added    []byte // lines to write there
	readOnly error  // why nothing can be appended, if that is known
}

// hold takes the lock of a file whose lines are known up to end. Where the disk
// will not let a lock be made, the ledger can still be read.
func (s *Store) hold(ctx context.Context, end int64) (*held, error) {
	h := &held{reader: reader{path: s.path}, store: s, end: end}
	var err error
	if h.unlock, err = lock(ctx, s.path); unwritable(err) {
		h.unlock, h.readOnly = func() {}, err
	} else if err != nil {
		return nil, err
	}
	if s.rewrites < 0 {
		s.rewrites = len(rewrites(s.path))
	}
	return h, nil
}

func (h *held) release() {
	h.close()
	h.unlock()
}

// Append implements [journal.Lock].
func (h *held) Append(rows [][]byte) (added []journal.Row, _ error) {
	if h.readOnly != nil {
		return nil, named(h.path, h.readOnly)
	}
	for _, row := range rows {
		at := h.end + int64(len(h.added))
		h.added = append(append(h.added, row...), '\n')
		added = append(added, journal.Row{At: at, End: at + int64(len(row)) + 1, Data: row})
	}
	return added, nil
}

// Commit implements [journal.Lock].
func (h *held) Commit(context.Context) error {
	defer h.release()
	if len(h.added) == 0 && !h.store.unsynced {
		return nil
	}
	err := h.write(h.added)
	if len(h.added) == 0 && unwritable(err) && h.store.broken == nil {
		// A process that may only read cannot sync, and sends nothing either.
		h.store.unsynced = false
		return nil
	}
	return named(h.path, err)
}

// write puts data after the last whole line, and syncs the file.
func (h *held) write(data []byte) error {
	s := h.store
	f, err := os.OpenFile(h.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// Programs that rotate or truncate a file do not take its lock.
	if !os.SameFile(info, s.file) && h.end > 0 || info.Size() < h.end {
		return errors.New("it was truncated or replaced during the call")
	}
	if _, err := f.WriteAt(data, h.end); err != nil {
		// If part of it cannot be taken back, the next call finds a torn tail.
		_ = f.Truncate(h.end)
		return err
	}
	if err := syncData(f); err != nil {
		s.broken = named(s.path, fmt.Errorf("a sync failed, so it must be opened again: %w", err))
		return err
	}
	h.end, s.unsynced = h.end+int64(len(data)), false
	if info, err := f.Stat(); err == nil {
		s.file = info
	}
	return nil
}
