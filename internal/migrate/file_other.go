//go:build !unix

package migrate

import "io/fs"

func isFullOrReadOnly(error) bool { return false }

func copyOwner(string, fs.FileInfo) error { return nil }

// syncDir does nothing, since Windows cannot sync a directory.
func syncDir(string) error { return nil }
