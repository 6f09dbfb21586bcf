package project_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

const root = "../../.."

var (
	fenced  = regexp.MustCompile("(?ms)^ *```(\\w*) ?(\\S*)\n(.*?)^ *```")
	elision = regexp.MustCompile(`(?m)^\s*// \.\.\.$`)
	link    = regexp.MustCompile(`\]\(([^):]*?)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug = regexp.MustCompile(`[^\w -]`)
	// sourcePath matches a file or folder of the module that is named in backticks.
	sourcePath = regexp.MustCompile("`((?:batchctx|cmd|guardedxrpc|internal|ledgerfile|packaging|scripts)/[\\w./-]+)`")
)

// files returns the contents of each of the module's files with an extension.
func files(t *testing.T, ext string) map[string]string {
	contents := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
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

// manual returns the README and the pages under docs.
func manual(t *testing.T) map[string]string {
	pages := files(t, ".md")
	maps.DeleteFunc(pages, func(name, _ string) bool {
		return name != filepath.Join(root, "README.md") && filepath.Dir(name) != filepath.Join(root, "docs")
	})
	return pages
}

// A block is a fenced block of a page. file is the name after its language, if it has one.
type block struct{ language, file, text string }

func blocks(page string) (all []block) {
	for _, m := range fenced.FindAllStringSubmatch(page, -1) {
		all = append(all, block{language: m[1], file: m[2], text: m[3]})
	}
	return all
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }

func TestGoInTheDocsIsCompiled(t *testing.T) {
	var source strings.Builder
	for _, code := range files(t, ".go") {
		source.WriteString(squeeze(code) + "\n")
	}
	for name, page := range manual(t) {
		for _, b := range blocks(page) {
			for _, excerpt := range elision.Split(b.text, -1) {
				if b.language == "go" && !strings.Contains(source.String(), squeeze(excerpt)) {
					t.Errorf("%s has code that is in no Go file:\n%s", name, excerpt)
				}
			}
		}
	}
}

func TestTOMLInTheDocsIsAPolicy(t *testing.T) {
	path, loaded := filepath.Join(t.TempDir(), "policy.toml"), 0
	for name, page := range manual(t) {
		for _, b := range blocks(page) {
			if b.language == "toml" {
				require.NoError(t, os.WriteFile(path, []byte(b.text), 0o600))
				_, err := guardedxrpc.OpenPolicy(path)
				assert.NoError(t, err, name)
				loaded++
			}
		}
	}
	assert.NotZero(t, loaded)
}

func TestPathsInTheDocsExist(t *testing.T) {
	for name, page := range manual(t) {
		for _, m := range sourcePath.FindAllStringSubmatch(page, -1) {
			_, err := os.Stat(filepath.Join(root, m[1]))
			assert.NoError(t, err, name)
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, page := range pages {
		for _, m := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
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
