//go:build unix

package migrate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// copyOwner gives the file at path the owner and the group of another, so that an
// upgrade by root locks nobody out. Anyone else may be unable to keep the group.
func copyOwner(path string, from fs.FileInfo) error {
	owner := from.Sys().(*syscall.Stat_t)
	err := os.Chown(path, int(owner.Uid), int(owner.Gid))
	if int(owner.Uid) == os.Geteuid() {
		return nil
	}
	return err
}

// syncDir makes the names in path's directory durable.
func syncDir(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
