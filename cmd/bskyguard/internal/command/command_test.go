package command

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryBuildNamesARelease(t *testing.T) {
	for stamped, want := range map[string]string{
		"v0.2.1":                                   "v0.2.1",
		"v0.2.1-0.20260102030405-0123456789ab":     "v0.2.1-0.20260102030405-0123456789ab",
		"v0.0.0-20260102030405-0123456789ab+dirty": release + " (commit 0123456789ab+dirty)",
		"(devel)": release + " (built from source)",
		"":        release + " (built from source)",
	} {
		assert.Equal(t, want, versionOf(stamped))
	}
}
