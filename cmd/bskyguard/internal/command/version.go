package command

import (
	"runtime/debug"
	"strings"
)

// release is the version that this source is, or is on its way to.
const release = "v0.3.0"

func version() string {
	var stamped string
	if info, ok := debug.ReadBuildInfo(); ok {
		stamped = info.Main.Version
	}
	return versionOf(stamped)
}

// versionOf words the version that the go command stamped on a build. That names
// a release only if the commit has a tag, or follows one.
func versionOf(stamped string) string {
	switch {
	case strings.HasPrefix(stamped, "v0.0.0-"):
		return release + " (commit " + stamped[strings.LastIndexByte(stamped, '-')+1:] + ")"
	case strings.HasPrefix(stamped, "v"):
		return stamped
	}
	return release + " (built from source)"
}
