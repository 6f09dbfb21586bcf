package sqlite

import "github.com/ncruces/go-sqlite3/vfs"

// The driver, as of v0.39.0, panics in a checkpoint of a database that has page
// checksums, can be mapped into memory, and was changed by another connection. So
// ledgers are opened through a file system whose files cannot be mapped.
const vfsName = "bskyguard"

func init() { vfs.Register(vfsName, unmappedVFS{vfs.Find("os").(vfs.VFSFilename)}) }

type unmappedVFS struct{ vfs.VFSFilename }

// unmappedFile is all that an ordinary file can do, but for [vfs.FileMemoryMapper].
type unmappedFile interface {
	vfs.FileSharedMemory
	vfs.FileLockState
	vfs.FileHasMoved
	vfs.FileSizeHint
	vfs.FilePersistWAL
	vfs.FilePowersafeOverwrite
}

func (v unmappedVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, opened, err := v.VFSFilename.OpenFilename(name, flags)
	if flags&vfs.OPEN_WAL != 0 && err != nil {
		// The log may hold entries, and the driver opens it only for writing.
		file, opened, err = v.VFSFilename.OpenFilename(name, flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE)|vfs.OPEN_READONLY)
	}
	if f, ok := file.(unmappedFile); ok {
		file = struct{ unmappedFile }{f}
	}
	return file, opened, err
}
