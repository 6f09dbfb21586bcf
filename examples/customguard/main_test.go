package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCustomGuard(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Equal(t, `Observed, the rule is recorded and stops nothing:
  1 of 1 sent
  it flagged 1 of the 1 that it measured

In force, it refuses:
  1 refused, NOT SENT
  because: links: post 1 links to ["https://courses.example.com/go"]; link only to go.dev or pkg.go.dev
  1 of 1 sent

The PDS holds:
  A tutorial: https://tutorials.example.com/go
  The tour: https://go.dev/tour
`, regexp.MustCompile(`batch \w+: `).ReplaceAllString(out.String(), ""))
}
