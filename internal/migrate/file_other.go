//go:build !unix

package migrate

import "io/fs"

func copyOwner(string, fs.FileInfo) error { return nil }

// syncDir does nothing, since Windows cannot sync a directory.
func syncDir(string) error { return nil }
