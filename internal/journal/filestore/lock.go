package filestore

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// lock excludes other processes. It locks a file beside the ledger, because a
// repair replaces the ledger and because Windows would block its readers.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	l := flock.New(path+".lock", flock.SetPermissions(0o600))
	if _, err := l.TryLockContext(ctx, 500*time.Microsecond); err != nil {
		return nil, fmt.Errorf("taking its lock: %w", err)
	}
	return func() { _ = l.Unlock() }, nil
}

// resolve gives every name of a ledger the same lock, whatever the working
// directory becomes.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// SyncDir makes the name path durable. Windows cannot sync a directory.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
