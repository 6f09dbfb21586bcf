package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAdopt(t *testing.T) {
	t.Setenv("BSKYGUARD_LEDGER", "") // run sets it, and this restores it.
	var out strings.Builder
	require.NoError(t, run(&out))

	got := regexp.MustCompile(`request failed: .* batch \w+|did:plc:\w+`).ReplaceAllString(out.String(), "…")
	require.Equal(t, `Before:
  the PDS holds: Thank you, reader.test.
  the PDS holds: Thank you, reader.test.
  the PDS holds: Thank you, bot.test.

After:
  could not answer bot.test: …: known bot: reply 1 reaches …, which labels itself a bot; drop it, or give AllowBot a reason
  the PDS holds: Thank you, reader.test.
`, got)
}
