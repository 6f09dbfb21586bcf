//go:build unix

package filestore

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

func inode(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// visitingAsRoot reports whether root is using someone else's file.
func visitingAsRoot(info os.FileInfo) bool {
	return os.Geteuid() == 0 && info.Sys().(*syscall.Stat_t).Uid != 0
}

// unwritable reports whether err says that the disk is full or may only be read.
func unwritable(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// giveToOwner lets a ledger's owner use the files that root made beside it.
func giveToOwner(ledger string, paths ...string) error {
	info, err := os.Stat(ledger)
	if err != nil || !visitingAsRoot(info) {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	for _, path := range paths {
		err = errors.Join(err, os.Lchown(path, int(owner.Uid), int(owner.Gid)))
	}
	return err
}
