package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/journal"
)

const (
	// asideSuffix ends the name of the file that keeps torn and damaged rows.
	asideSuffix = ".damaged"
	// rowStart is how every row begins, apart from its version.
	rowStart = `{"v":1,"at":"`
)

var (
	errNotLedger  = errors.New("it is not a bskyguard ledger")
	errNotRegular = errors.New("it is not a regular file")
)

// mend deals with line n, the last, which has no newline. A whole row gets one,
// and is returned. A torn row was never synced, so nothing was sent on the
// strength of it, and it is set aside. If the disk allows neither, the ledger
// can be read but not appended to.
func (h *held) mend(n int64, tail []byte) ([]journal.Row, error) {
	_, err := journal.Decode(tail)
	if err != nil && (errors.Is(err, journal.ErrNewerFormat) || !torn(tail) || n == 1 && !startsRow(tail)) {
		return nil, unreadable(n, tail, err)
	}
	line := append(bytes.Clone(tail), '\n')
	if err != nil {
		if h.readOnly == nil {
			h.readOnly = h.dropTail(line)
		}
		return nil, nil
	}
	row := journal.Row{At: h.end, End: h.end + int64(len(line)), Data: line}
	h.endLine(row.End)
	return []journal.Row{row}, nil
}

// endLine writes the newline that makes the file end bytes long, or notes that a
// later call must.
func (h *held) endLine(end int64) {
	if h.end = end - 1; h.readOnly == nil {
		h.readOnly = h.write([]byte("\n"))
	}
	h.store.unended = h.readOnly != nil
}

func (h *held) dropTail(line []byte) error {
	if err := appendSynced(h.path+asideSuffix, line); err != nil {
		return err
	}
	if err := os.Truncate(h.path, h.end); err != nil {
		return err
	}
	return h.write(nil)
}

// torn reports whether tail stops short of a row's end. One that gets there may
// be a synced claim whose newline was damaged.
func torn(tail []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewReader(journal.Trim(tail))).ReadValue()
	return err != nil
}

// startsRow reports whether b is the start of a row, or the zeros that a power
// cut leaves in place of one.
func startsRow(b []byte) bool {
	b = bytes.Replace(journal.Trim(bytes.TrimRight(b, "\x00")), []byte(`{"v":2`), []byte(`{"v":1`), 1)
	return bytes.HasPrefix(b, []byte(rowStart)) || bytes.HasPrefix([]byte(rowStart), b)
}

// Unreadable implements [journal.Store].
func (s *Store) Unreadable(n int64, line []byte, err error) error {
	return named(s.path, unreadable(n, line, err))
}

func unreadable(n int64, line []byte, err error) error {
	if n == 1 && !startsRow(line) && !errors.Is(err, journal.ErrNewerFormat) {
		return fmt.Errorf("%w, or else line 1 is a %w", errNotLedger, err)
	}
	return fmt.Errorf("line %d: %w", n, err)
}

// appendSynced adds data to one of the files beside the ledger.
func appendSynced(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close(), SyncDir(path))
}
