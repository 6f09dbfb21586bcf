package migrate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/gofrs/flock"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
)

// These end the names of files beside the ledger.
const (
	lockSuffix    = ".lock"
	blobsSuffix   = ".blobs"
	damagedSuffix = ".damaged"
	// workSuffix is the directory in which the new ledger is built. It is removed
	// after the old files, so beside a new ledger it says that some may remain.
	workSuffix = ".upgrading"
)

// oldSuffixes are those of all the files that the old releases made, but the lock.
var oldSuffixes = []string{
	blobsSuffix, damagedSuffix, ".index", ".index.lock", ".index.new", ".repairing", ".rewrites", ".rewriting", ".rewriting.lock",
}

// OpenFile is [sqlite.Open], but first upgrades a ledger in an old format. Where that cannot
// be written, or o says not to, it returns what the ledger holds now, only for reading.
func OpenFile(ctx context.Context, path string, o Options) (store *ledger.Store, err error) {
	f := locate(path)
	switch {
	case !f.needsLock():
		return sqlite.Open(ctx, path)
	case !o.NoUpgrade:
		if store, _, err = f.upgradeAndOpen(ctx, o); !cannotWrite(err) {
			return store, err
		}
	case f.has(lockSuffix): // One made now might be closed to the old release's user.
		lock, err := f.lock(ctx, o)
		if err == nil {
			defer lock.Close()
		} else if !cannotWrite(err) {
			return nil, f.named(err)
		}
	}
	if !f.isOld() {
		return sqlite.Open(ctx, path)
	}
	u, readErr := f.begin(ctx, o)
	if readErr == nil {
		store, readErr = u.ReadOnly(ctx, err)
	}
	return store, f.named(readErr)
}

// RepairFile is [sqlite.Repair], but first upgrades a ledger in an old format, in spite of damaged rows.
func RepairFile(ctx context.Context, path string) ([]ledger.Loss, error) {
	f := locate(path)
	if !f.needsLock() || !f.isOld() {
		return sqlite.Repair(ctx, path)
	}
	store, losses, err := f.upgradeAndOpen(ctx, Options{Repair: true})
	if err != nil {
		return nil, err
	}
	return losses, store.Close()
}

// A file is the place of a ledger, in any format.
type file struct{ path string }

// locate follows links, as the old releases did to find their lock.
func locate(path string) file {
	resolved, _ := filepath.EvalSymlinks(path) // It may have yet to be made.
	return file{cmp.Or(resolved, path)}
}

func (f file) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ledger %s: upgrading it: %w", f.path, err)
}

func (f file) has(suffix string) bool {
	_, err := os.Lstat(f.path + suffix)
	return err == nil
}

// start returns the first bytes of a regular file, and whether they may be those
// of an old ledger: they are not a database's, even with a damaged header.
func (f file) start() (_ []byte, mayBeOld bool) {
	if info, err := os.Stat(f.path); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	in, err := os.Open(f.path)
	if err != nil {
		return nil, false
	}
	defer in.Close()
	start, err := io.ReadAll(io.LimitReader(in, 64<<10))
	isDatabase := bytes.HasPrefix(start, []byte("SQLite format")) || bytes.Contains(start, []byte("CREATE TABLE guard_"))
	return start, err == nil && (bytes.HasPrefix(trim(start), []byte("{")) || !isDatabase)
}

func (f file) isOld() bool {
	_, mayBeOld := f.start()
	return mayBeOld
}

// needsLock reports whether an old release or an upgrade has been at work here,
// or the file is a copy of an old ledger.
func (f file) needsLock() bool {
	if f.has(lockSuffix) || f.has(workSuffix) {
		return true
	}
	start, mayBeOld := f.start()
	if !mayBeOld || len(bytes.Trim(start, "\x00")) == 0 { // A database is zeros for a moment, as it is made.
		return false
	}
	firstRow, _, _ := bytes.Cut(trim(start), []byte("\n"))
	_, err := decode(firstRow)
	return err == nil || looksLikeRows(trim(start))
}

// lock takes the lock under which the old releases write.
func (f file) lock(ctx context.Context, o Options) (*flock.Flock, error) {
	lock := flock.New(f.path+lockSuffix, flock.SetPermissions(0o600))
	waiting := time.AfterFunc(progressEvery, func() {
		o.log().Info("waiting for another process, which may be upgrading the ledger", "ledger", f.path)
	})
	defer waiting.Stop()
	_, err := lock.TryLockContext(ctx, time.Millisecond)
	return lock, err
}

// upgradeAndOpen does whatever is left to do once it has the old lock. Another
// process may have upgraded the ledger meanwhile, or died near the end of that.
func (f file) upgradeAndOpen(ctx context.Context, o Options) (_ *ledger.Store, losses []ledger.Loss, err error) {
	lock, err := f.lock(ctx, o)
	if err != nil {
		return nil, nil, f.named(err)
	}
	defer lock.Close()

	if f.isOld() {
		if losses, err = f.upgrade(ctx, o); err != nil {
			return nil, nil, f.named(err)
		}
	}
	if err := f.removeOldFiles(); err != nil {
		return nil, nil, f.named(err)
	}
	store, err := sqlite.Open(ctx, f.path)
	if err != nil {
		return nil, nil, err
	}
	// Whoever waits for the lock finds a database, and has no more use for it.
	_ = lock.Close()
	_ = os.Remove(lock.Path())
	return store, losses, nil
}

// upgrade puts a new ledger in the place of the old one, and returns what a repair lost.
func (f file) upgrade(ctx context.Context, o Options) ([]ledger.Loss, error) {
	// A rename would get round a file's being read-only.
	old, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	info, err := old.Stat()
	if err = errors.Join(err, old.Close()); err != nil {
		return nil, err
	}
	u, err := f.begin(ctx, o)
	if err != nil {
		return nil, err
	}
	work := f.path + workSuffix
	if err := os.RemoveAll(work); err != nil {
		return nil, err
	}
	if err := f.replace(ctx, u, filepath.Join(work, "ledger"), info); err != nil {
		return nil, errors.Join(err, os.RemoveAll(work))
	}
	return u.Done(), syncDir(f.path)
}

// replace makes the new ledger at built, with the owner and the mode of the old one,
// and renames it over that.
func (f file) replace(ctx context.Context, u *Upgrade, built string, old fs.FileInfo) error {
	store, err := sqlite.Open(ctx, built)
	if err != nil {
		return err
	}
	if err := errors.Join(u.Fill(ctx, store), store.Close()); err != nil {
		return err
	}
	// Closing does not report a failure to move the log into the file.
	if _, err := os.Stat(built + "-wal"); err == nil {
		return fmt.Errorf("the new ledger could not be finished: %w", syscall.ENOSPC)
	}
	if err := errors.Join(copyOwner(built, old), os.Chmod(built, old.Mode().Perm()), u.TidyArchives()); err != nil {
		return err
	}
	// If a backup was put in the place of a database, SQLite would apply that
	// database's log to the new one.
	if err := errors.Join(os.RemoveAll(f.path+"-wal"), os.RemoveAll(f.path+"-shm"), syncDir(f.path)); err != nil {
		return err
	}
	return os.Rename(built, f.path)
}

// removeOldFiles removes what an upgrade has made needless, some of which holds texts.
func (f file) removeOldFiles() error {
	if !f.has(workSuffix) {
		return nil
	}
	if !f.has(filepath.Join(workSuffix, "ledger")) { // Otherwise it never took effect.
		for _, suffix := range oldSuffixes {
			if err := os.RemoveAll(f.path + suffix); err != nil {
				return err
			}
		}
	}
	if err := syncDir(f.path); err != nil {
		return err
	}
	return os.RemoveAll(f.path + workSuffix)
}

func (f file) begin(ctx context.Context, o Options) (*Upgrade, error) {
	info, err := os.Stat(f.path)
	if err != nil {
		return nil, err
	}
	setAside, err := os.ReadFile(f.path + damagedSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A process that cannot take the lock reads only what is there now.
	return Begin(ctx, Old{Name: f.path, Rows: readRows(f.path, info.Size()), Blobs: f.readBlobs, SetAside: setAside}, o)
}

// readRows yields the lines in the first size bytes of the file at path.
func readRows(path string, size int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		in, err := os.Open(path)
		if err != nil {
			yield(nil, err)
			return
		}
		defer in.Close()
		for lines := bufio.NewReaderSize(io.LimitReader(in, size), 256<<10); err == nil; {
			var line []byte
			if line, err = lines.ReadBytes('\n'); err != nil && !errors.Is(err, io.EOF) {
				yield(nil, err)
			} else if len(line) > 0 && !yield(line, nil) {
				return
			}
		}
	}
}

// readBlobs visits the files that are named by a CID. The others are a lock, and
// what a crash left of a new file.
func (f file) readBlobs(visit func(cid string, data []byte) error) error {
	files, err := os.ReadDir(f.path + blobsSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, blob := range files {
		if _, err := syntax.ParseCID(blob.Name()); err != nil {
			continue
		}
		data, err := os.ReadFile(filepath.Join(f.path+blobsSuffix, blob.Name()))
		if errors.Is(err, fs.ErrNotExist) { // A sweep does not take the ledger's lock.
			continue
		}
		if err != nil {
			return err
		}
		if err := visit(blob.Name(), data); err != nil {
			return err
		}
	}
	return nil
}

// cannotWrite reports whether err says that the disk is full or may only be read.
func cannotWrite(err error) bool {
	is := func(target error) bool { return errors.Is(err, target) }
	return slices.ContainsFunc([]error{fs.ErrPermission, syscall.EROFS, syscall.ENOSPC, syscall.EDQUOT}, is) || sqlite.CannotWrite(err)
}
