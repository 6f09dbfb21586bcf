//go:build !unix

package filestore

import (
	"errors"
	"io/fs"
	"os"
)

func inode(os.FileInfo) uint64 { return 0 }

func visitingAsRoot(os.FileInfo) bool { return false }

func unwritable(err error) bool { return errors.Is(err, fs.ErrPermission) }

func giveToOwner(string, ...string) error { return nil }
