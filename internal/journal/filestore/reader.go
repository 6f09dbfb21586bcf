package filestore

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A reader is a [journal.Source]. Unless it was told to keep a file open, it
// opens the file for each read, and is safe for concurrent use.
type reader struct {
	path          string
	ledger, index *os.File
}

func (r *reader) close() {
	for _, f := range []*os.File{r.ledger, r.index} {
		if f != nil {
			_ = f.Close()
		}
	}
}

// readAt returns as much of the bytes at ref as can be read from f, or if that is
// nil from the file at path.
func readAt(f *os.File, path string, ref journal.Ref) (_ []byte, err error) {
	if f == nil {
		if f, err = os.Open(path); err != nil {
			return nil, err
		}
		defer f.Close()
	}
	data := make([]byte, ref.Len)
	n, _ := f.ReadAt(data, ref.At)
	return data[:n], nil
}

// Row implements [journal.Source].
func (r *reader) Row(_ context.Context, ref journal.Ref) ([]byte, error) {
	row, err := readAt(r.ledger, r.path, ref)
	return row, named(r.path, err)
}

// Page implements [journal.Source]. An index that cannot be opened is as good
// as none.
func (r *reader) Page(_ context.Context, ref journal.Ref) ([]byte, error) {
	page, _ := readAt(r.index, r.path+indexSuffix, ref)
	return page, nil
}

// Head implements [journal.Source].
func (r *reader) Head(ctx context.Context) ([]byte, error) {
	slot, err := r.Page(ctx, journal.Ref{Len: headSize})
	if len(slot) < headSize {
		return nil, err
	}
	return slot[2:min(headSize, 2+int(binary.BigEndian.Uint16(slot)))], nil
}

// Holds implements [journal.Source].
func (r *reader) Holds(_ context.Context, mark journal.Mark) (bool, error) {
	f, err := os.Open(r.path)
	if err != nil {
		return false, named(r.path, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return false, named(r.path, err)
	}
	then, now := parseStamp(mark.Stamp), stampOf(info)
	edited := then.size == now.size && then.modified != now.modified
	return then.inode == now.inode && !edited && reaches(f, info, mark), nil
}

// reaches reports whether f has the rows that end at mark, going by the last.
func reaches(f *os.File, info os.FileInfo, mark journal.Mark) bool {
	if info.Size() < mark.End {
		return false
	}
	if mark.Last == (journal.Ref{}) {
		return true
	}
	row, _ := readAt(f, "", mark.Last)
	return journal.Matches(mark.Last, row) && row[len(row)-1] == '\n'
}

// A stamp tells a file from a copy of it, and from itself after an edit that
// kept its size.
type stamp struct {
	inode          uint64
	size, modified int64
}

func stampOf(info os.FileInfo) stamp {
	if info == nil {
		return stamp{}
	}
	return stamp{inode(info), info.Size(), info.ModTime().UnixNano()}
}

func (s stamp) String() string { return fmt.Sprint(s.inode, s.size, s.modified) }

func parseStamp(text string) (s stamp) {
	_, _ = fmt.Sscan(text, &s.inode, &s.size, &s.modified)
	return s
}
