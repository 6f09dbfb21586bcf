package testbed

import (
	"os"
	"path/filepath"
	"testing"
)

// Release returns the path of an earlier release's command, such as that of "0.2",
// or skips the test.
func Release(t testing.TB, version string) string {
	t.Helper()
	dir := os.Getenv("BSKYGUARD_TEST_RELEASES")
	if dir == "" {
		t.Skip("needs the commands of earlier releases: run scripts/oldreleases go test")
	}
	return filepath.Join(dir, "bskyguard-"+version)
}
