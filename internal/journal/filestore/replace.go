package filestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// rewritesSuffix ends the name of the file that has a line for each time that
// the ledger was replaced on purpose. The line is the mark of the new file's end.
const rewritesSuffix = ".rewrites"

var errRowsGone = errors.New("it was truncated or replaced, and lacks rows that it had, so bots and sends may have been forgotten; " +
	"put the file back, or restart this program to carry on without them")

// replace puts the synced file next in place of the ledger at path, such that
// processes which have the ledger open carry on with it. The caller holds the
// lock.
func replace(path, next string) error {
	end, err := endOf(next)
	if err != nil {
		return err
	}
	line, err := json.Marshal(end)
	if err != nil {
		return err
	}
	// The leading newline ends a line that a crash left torn.
	if err := appendSynced(path+rewritesSuffix, fmt.Appendf(nil, "\n%s\n", line)); err != nil {
		return err
	}
	if err := os.Remove(path + indexSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return err
	}
	return SyncDir(path)
}

// endOf returns a mark of the end of the file at path, without its count of rows.
func endOf(path string) (journal.Mark, error) {
	f, err := os.Open(path)
	if err != nil {
		return journal.Mark{}, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return journal.Mark{}, err
	}
	// The last bytes identify the file as well as its last row would.
	last := journal.Row{At: max(0, size-4096), End: size}
	if last.Data, err = readAt(f, path, last.Ref()); len(journal.Trim(last.Data)) == 0 {
		return journal.Mark{End: size}, err
	}
	return journal.Mark{End: size, Last: last.Ref()}, nil
}

// rewrites returns the marks that replace has recorded, oldest first.
func rewrites(path string) (marks []journal.Mark) {
	data, _ := os.ReadFile(path + rewritesSuffix)
	for line := range bytes.Lines(data) {
		var m journal.Mark
		if json.Unmarshal(line, &m) == nil {
			marks = append(marks, m)
		}
	}
	return marks
}

// Kept implements [journal.Store]. The rows count as kept if the file is the
// result of a rewrite that came after them, or still has the last of them
// somewhere, as it does after an edit by hand.
func (s *Store) Kept(ctx context.Context, seen journal.Mark) error {
	f, err := os.Open(s.path)
	if err != nil {
		return named(s.path, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return named(s.path, err)
	}
	marks := rewrites(s.path)
	for i := len(marks) - 1; i >= s.rewrites; i-- {
		if reaches(f, info, marks[i]) {
			s.rewrites = i + 1
			return nil
		}
	}
	if seen.Last == (journal.Ref{}) || reaches(f, info, seen) {
		return nil
	}
	lines := newLines(f, 0, math.MaxInt64)
	for n := int64(1); ctx.Err() == nil; n++ {
		line, err := lines.next()
		// Release 0.1 records no rewrite when it repairs, but leaves a lost
		// entry for a row that it sets aside.
		if journal.Matches(seen.Last, line) || n >= seen.Rows && isLost(line) {
			return nil
		}
		if errors.Is(err, io.EOF) {
			err = errRowsGone
		}
		if err != nil {
			return named(s.path, err)
		}
	}
	return named(s.path, ctx.Err())
}

func isLost(line []byte) bool {
	m := header.FindSubmatch(line)
	return m != nil && journal.Type(m[1]) == journal.TypeLost
}
