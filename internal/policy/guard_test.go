package policy

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTableAgreesWithTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/guards.md")
	require.NoError(t, err)
	rows := regexp.MustCompile(`(?m)^\| \[.*`).FindAllString(string(page), -1)
	for _, b := range Builtins() {
		var cells []string
		for _, row := range rows {
			if strings.Contains(row, "`"+typeOf(b.Guard).Name()+"`") {
				cells = strings.Split(row, "|")
			}
		}
		require.Len(t, cells, 7, "%s has no row", b.Guard.Name())
		assert.Contains(t, cells[1], b.Guard.Name())
		assert.Contains(t, cells[3], string(b.Mode), b.Guard.Name())
		_, settings := fields(b.Guard)
		for key, value := range settings {
			want := "`" + key + "`"
			if !value.IsZero() {
				want += fmt.Sprint(" ", encode(value))
			}
			assert.Contains(t, strings.ToLower(cells[5]), want, b.Guard.Name())
		}
	}
}

func TestRecommendedPolicyExplainsEverySettingAndWeakensNothing(t *testing.T) {
	p := mustParse(t, Recommended)
	assert.Empty(t, p.Weaker())
	for _, b := range Builtins() {
		_, block, found := strings.Cut(Recommended, "\n[guards."+Key(b.Guard.Name())+"]\n")
		require.True(t, found, b.Guard.Name())
		block, _, _ = strings.Cut(block, "\n\n")
		_, settings := fields(b.Guard)
		for key := range settings {
			assert.Regexp(t, "(?m)^(# )?"+key+" = .* # ", block, b.Guard.Name())
		}
	}
	// The settings that are commented out must work when they are let in.
	mustParse(t, regexp.MustCompile(`(?m)^# ([\w-]+ = |\[\[)`).ReplaceAllString(Recommended, "$1"))
}
