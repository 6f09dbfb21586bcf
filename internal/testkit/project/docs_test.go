package project_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	goBlock = regexp.MustCompile("(?ms)^\\s*```go\n(.*?)^\\s*```")
	elision = regexp.MustCompile(`(?m)^\s*// \.\.\.$`)
	link    = regexp.MustCompile(`\]\(([^):]*?)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug = regexp.MustCompile(`[^\w -]`)
)

// files returns the contents of each of the module's files with an extension.
func files(t *testing.T, ext string) map[string]string {
	contents := map[string]string{}
	require.NoError(t, filepath.WalkDir("../../..", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ext {
			return err
		}
		data, err := os.ReadFile(name)
		contents[name] = string(data)
		return err
	}))
	require.NotEmpty(t, contents)
	return contents
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }

func TestGoInTheDocsIsCompiled(t *testing.T) {
	var source strings.Builder
	for _, code := range files(t, ".go") {
		source.WriteString(squeeze(code) + "\n")
	}
	for name, page := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			for _, excerpt := range elision.Split(block[1], -1) {
				if !strings.Contains(source.String(), squeeze(excerpt)) {
					t.Errorf("%s has code that is in no Go file:\n%s", name, excerpt)
				}
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, page := range pages {
		for _, m := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(page, ""), -1) {
			target, anchor := name, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(name), m[1])
			}
			_, err := os.Stat(target)
			found := err == nil && anchor == ""
			for _, h := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || anchor == strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
			}
			if !found {
				t.Errorf("%s has the broken link %s", name, m[0])
			}
		}
	}
}
