package filestore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// blobs is a [journal.BlobStore]: a directory beside the ledger, made on first
// use, with a file for each blob. A blob's time is its file's.
type blobs struct{ ledger, dir string }

// A change holds the lock of blobsLock, so one name serves for every new file.
const (
	blobsLock = "change"
	newBlob   = "new"
)

// Blobs implements [journal.Store].
func (s *Store) Blobs() journal.BlobStore { return blobs{s.path, s.path + ".blobs"} }

func (b blobs) path(name string) string { return filepath.Join(b.dir, name) }

func (b blobs) Put(ctx context.Context, id string, data []byte, now time.Time) error {
	if err := os.Mkdir(b.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return named(b.ledger, err)
	}
	next := b.path(newBlob)
	return named(b.ledger, b.change(ctx, func() error {
		err := errors.Join(appendSynced(next, data), os.Chtimes(next, now, now), giveToOwner(b.ledger, b.dir, b.path(blobsLock+".lock"), next))
		if err == nil {
			err = os.Rename(next, b.path(id))
		}
		if err != nil {
			_ = os.Remove(next)
			return err
		}
		return errors.Join(SyncDir(b.path(id)), SyncDir(b.dir))
	}))
}

func (b blobs) Touch(ctx context.Context, id string, now time.Time) error {
	return b.absent(journal.ErrNoBlob, b.change(ctx, func() error { return os.Chtimes(b.path(id), now, now) }))
}

func (b blobs) Get(_ context.Context, id string) ([]byte, error) {
	data, err := os.ReadFile(b.path(id))
	return data, b.absent(journal.ErrNoBlob, err)
}

func (b blobs) List(context.Context) (all []journal.BlobInfo, _ error) {
	files, err := os.ReadDir(b.dir)
	for _, f := range files {
		if info, err := f.Info(); err == nil && journal.IsBlobCID(f.Name()) {
			all = append(all, journal.BlobInfo{CID: f.Name(), Size: info.Size(), Used: info.ModTime()})
		}
	}
	return all, b.absent(nil, err)
}

func (b blobs) Delete(ctx context.Context, id string, unusedSince time.Time) error {
	return b.absent(nil, b.change(ctx, func() error {
		info, err := os.Stat(b.path(id))
		if err != nil || info.ModTime().After(unusedSince) {
			return err
		}
		return os.Remove(b.path(id))
	}))
}

// change runs fn while no other process changes the directory. It first removes
// what a crash left of a new file.
func (b blobs) change(ctx context.Context, fn func() error) error {
	unlock, err := lock(ctx, b.path(blobsLock))
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Remove(b.path(newBlob)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fn()
}

// absent returns instead if err says that the file or the directory is not there.
func (b blobs) absent(instead, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return instead
	}
	return named(b.ledger, err)
}
