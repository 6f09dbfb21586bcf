package upkeep

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/journal/filestore"
)

// An archive is a file that rows are moved to. It is made in four steps, so that
// after a kill the ledger tells whether the file holds the only copy of them:
//
//  1. The ledger announces it.
//  2. It is written and synced under its pending name.
//  3. The ledger is replaced by one that lacks the rows, and confirms the archive.
//  4. It gets its own name.
//
// Both records are lost entries, since every release reads that type and draws
// nothing from one that names no batch.
type archive struct {
	path, id string
	before   time.Time // zero until it is confirmed
}

const archiveLabel = "archive"

func (a archive) pending() string { return a.path + "." + a.id + ".pending" }

func (a archive) confirmed() bool { return !a.before.IsZero() }

func (a archive) entry(at time.Time) journal.Entry {
	reason := "compact began an archive"
	if a.confirmed() {
		reason = "compact moved finished batches to an archive"
	}
	return journal.Entry{Type: journal.TypeLost, At: at, Target: a.path, Until: a.before, Labels: map[string]string{archiveLabel: a.id}, Reason: reason}
}

// archiveIn returns the archive that e records, if it does.
func archiveIn(e *journal.Entry) (archive, bool) {
	a := archive{e.Target, e.Labels[archiveLabel], e.Until}
	return a, e.Type == journal.TypeLost && a.id != ""
}

// tidy finishes or takes back what a killed compaction left of a. The caller has
// begun a rewrite, so no other compaction is at work on it.
func (a archive) tidy() error {
	if _, err := os.Lstat(a.pending()); err != nil {
		return nil //nolint:nilerr // Nothing was left, or not on this machine.
	}
	if !a.confirmed() {
		return os.Remove(a.pending())
	}
	if err := checkFree(a.path); err != nil {
		return fmt.Errorf("the archive is in %s, and cannot be given its name: %w", a.pending(), err)
	}
	return cmp.Or(os.Rename(a.pending(), a.path), filestore.SyncDir(a.path))
}

func tidy(archives []archive) (err error) {
	for _, a := range archives {
		err = errors.Join(err, a.tidy())
	}
	return err
}

func checkFree(path string) error {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("%s: %w", path, fs.ErrExist))
}

// An archiveWriter writes an archive under its pending name.
type archiveWriter struct {
	*os.File
	rows *bufio.Writer
}

func (a archive) create() (archiveWriter, error) {
	f, err := os.OpenFile(a.pending(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return archiveWriter{f, bufio.NewWriter(f)}, err
}

func (w archiveWriter) add(row []byte) error {
	_, _ = w.rows.Write(row) // The next write repeats its error.
	return w.rows.WriteByte('\n')
}

// finish makes the file durable, and closes it.
func (w archiveWriter) finish() error {
	return cmp.Or(w.rows.Flush(), w.Sync(), w.Close(), filestore.SyncDir(w.Name()))
}
