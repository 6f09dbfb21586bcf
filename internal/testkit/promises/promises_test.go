// Package promises_test checks that what the manual of release 0.2 showed still works.
// Its ledgers are checked in internal/migrate.
package promises_test

import (
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

const root = "../../.."

var public = []string{"./batchctx", "./batchctx/guards", "./guardedxrpc", "./ledgerfile", "./ledgerfile/pgstore", "./mockpds"}

// oldSource returns the directory of release 0.2, which lies beside its command.
func oldSource(t *testing.T) string {
	return filepath.Join(filepath.Dir(testbed.Release(t, "0.2")), "0.2")
}

func read(t *testing.T, patterns ...string) string {
	var text strings.Builder
	for _, pattern := range patterns {
		names, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, names, pattern)
		for _, name := range names {
			data, err := os.ReadFile(name)
			require.NoError(t, err)
			text.Write(data)
		}
	}
	return text.String()
}

func oldManual(t *testing.T) string {
	return read(t, filepath.Join(oldSource(t), "README.md"), filepath.Join(oldSource(t), "docs", "*.md"))
}

// upgradeSteps returns the changelog's list of what a user of 0.2 has to change.
func upgradeSteps(t *testing.T) string {
	_, steps, found := strings.Cut(read(t, filepath.Join(root, "CHANGELOG.md")), "### Upgrading from 0.2")
	require.True(t, found)
	steps, _, _ = strings.Cut(steps, "\n#")
	return steps
}

func run(t *testing.T, dir, program string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), program, args...)
	// With -trimpath, the build cache serves a copy of the source too.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOFLAGS=-trimpath -buildvcs=false")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// copyFiles copies the files that keep picks by their slash-separated names.
func copyFiles(t *testing.T, to, from string, keep func(name string) bool) {
	require.NoError(t, fs.WalkDir(os.DirFS(from), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() || strings.HasPrefix(name, ".git") || !keep(name) {
			return err
		}
		data, err := os.ReadFile(filepath.Join(from, name))
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(to, name)), 0o700))
		return os.WriteFile(filepath.Join(to, name), data, 0o600)
	}))
}

// Every Go snippet of the old manual is part of one of these examples.
func TestTheOldExamplesPassTheirOwnTests(t *testing.T) {
	old, dir := oldSource(t), t.TempDir()
	copyFiles(t, dir, root, func(name string) bool {
		return !strings.HasPrefix(name, "examples/") && !strings.HasSuffix(name, "_test.go")
	})
	copyFiles(t, dir, old, func(name string) bool {
		return strings.HasPrefix(name, "examples/") || filepath.Base(name) == "example_test.go"
	})
	out := run(t, dir, "go", append([]string{"test", "-vet=off", "-count=1", "./examples/..."}, public...)...)
	assert.Equal(t, 5+len(public), strings.Count(out, "ok  \t"), out)
}

func TestTheOldPolicyFilesLoad(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, testbed.Release(t, "0.2"), "init")
	policies := []string{read(t, filepath.Join(dir, "bskyguard.toml"))}
	for _, block := range regexp.MustCompile("(?ms)^```toml\n(.*?)^```").FindAllStringSubmatch(oldManual(t), -1) {
		policies = append(policies, block[1])
	}
	require.Greater(t, len(policies), 1)
	for _, text := range policies {
		path := filepath.Join(dir, "policy.toml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := guardedxrpc.OpenPolicy(path)
		assert.NoError(t, err, text)
	}
}

// exported returns the public names of the module in dir, with their fields and methods.
func exported(t *testing.T, dir string) map[string]bool {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes, BuildFlags: []string{"-trimpath"}}, public...)
	require.NoError(t, err)
	names := map[string]bool{}
	for _, p := range loaded {
		require.Empty(t, p.Errors)
		for _, name := range p.Types.Scope().Names() {
			object := p.Types.Scope().Lookup(name)
			if !object.Exported() {
				continue
			}
			names[p.Name+"."+name] = true
			if _, isType := object.(*types.TypeName); isType {
				for _, member := range members(object.Type()) {
					names[p.Name+"."+name+"."+member] = true
				}
			}
		}
	}
	return names
}

func members(t types.Type) (names []string) {
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				names = append(names, method.Obj().Name())
			}
		}
	}
	if s, isStruct := t.Underlying().(*types.Struct); isStruct {
		for field := range s.Fields() {
			if field.Embedded() {
				names = append(names, members(field.Type())...)
			} else if field.Exported() {
				names = append(names, field.Name())
			}
		}
	}
	return names
}

func TestTheGoNamesInTheOldManualRemain(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`[^`]+`").FindAllString(oldManual(t), -1)
	shown := regexp.MustCompile(`\w+`).FindAllString(strings.Join(code, " "), -1)
	now, steps, checked := exported(t, root), upgradeSteps(t), 0
	for name := range exported(t, oldSource(t)) {
		if last := filepath.Ext(name)[1:]; slices.Contains(shown, last) {
			checked++
			assert.True(t, now[name] || strings.Contains(steps, name), "%s is gone, and the changelog gives no upgrade step", name)
		}
	}
	assert.Greater(t, checked, 100)
}

func TestTheOldCommandsAndFlagsRemain(t *testing.T) {
	old := testbed.Release(t, "0.2")
	current, err := testbed.Build(t.Context(), t.TempDir())
	require.NoError(t, err)
	subcommand, flag := regexp.MustCompile(`(?m)^ {3,5}([a-z]+)  `), regexp.MustCompile(`(?m)^   (--[a-z-]+)`)

	checked := 0
	var compare func(command []string)
	compare = func(command []string) {
		args := append(slices.Clone(command), "--help")
		before, now := run(t, ".", old, args...), run(t, ".", current, args...)
		for _, m := range flag.FindAllStringSubmatch(before, -1) {
			checked++
			assert.Contains(t, now, m[0], "in the help of %v", command)
		}
		_, commands, _ := strings.Cut(before, "\nCOMMANDS:")
		for _, m := range subcommand.FindAllStringSubmatch(commands, -1) {
			compare(append(slices.Clone(command), m[1]))
		}
	}
	compare(nil)
	assert.Greater(t, checked, 100)
}
