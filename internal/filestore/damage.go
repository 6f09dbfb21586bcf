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
	// rowStart is how every row that this release writes begins.
	rowStart = `{"v":1,"at":"`
)

var (
	errNotLedger  = errors.New("it is not a bskyguard ledger")
	errNotRegular = errors.New("it is not a regular file")
)

// mend deals with a last line that has no newline. A whole row gets one. A torn
// row was never synced, so nothing was sent on the strength of it, and it is
// set aside.
func (s *Store) mend(f *os.File, r journal.Reader, tail []byte) error {
	_, err := journal.Decode(tail)
	if err == nil {
		return s.append(f, r, append(tail, '\n'))
	}
	if errors.Is(err, journal.ErrNewerFormat) || !torn(tail) || s.lines == 0 && !startsRow(tail) {
		return s.unreadable(tail, err)
	}
	if err := setAside(s.path, append(tail, '\n')); err != nil {
		return err
	}
	if err := errors.Join(f.Truncate(s.offset), f.Sync()); err != nil {
		return err
	}
	return s.catchUp(f, r)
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
	b = journal.Trim(bytes.TrimRight(b, "\x00"))
	return bytes.HasPrefix(b, []byte(rowStart)) || bytes.HasPrefix([]byte(rowStart), b)
}

// unreadable is the error for the next line.
func (s *Store) unreadable(line []byte, err error) error {
	if s.lines == 0 && !startsRow(line) && !errors.Is(err, journal.ErrNewerFormat) {
		return fmt.Errorf("%w, or else line 1 is a %w", errNotLedger, err)
	}
	return fmt.Errorf("line %d: %w", s.lines+1, err)
}

func setAside(path string, data []byte) error {
	f, err := os.OpenFile(path+asideSuffix, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close(), syncDir(path))
}
