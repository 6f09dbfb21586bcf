package testbed

import (
	"os"
	"testing"
)

// OldRelease returns the path of release 0.1's command, or skips the test.
func OldRelease(t testing.TB) string {
	t.Helper()
	path := os.Getenv("BSKYGUARD_TEST_OLD_RELEASE")
	if path == "" {
		t.Skip("needs the command of release 0.1: run scripts/compat")
	}
	return path
}
