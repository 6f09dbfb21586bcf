package filestore

import (
	"errors"
	"os"
	"syscall"
)

// syncData makes f's contents and size durable, and spares the disk its times.
func syncData(f *os.File) error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
