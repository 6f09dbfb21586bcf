package project_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers lists the product's packages from the top down. A package is in the layer
// of its longest prefix, and what has none is in a last layer below these.
var layers = [][]string{
	{"cmd", "examples"},
	{"guardedxrpc", "audit"},
	{"internal/undo"},
	{"ledgerfile"},
	{"internal/engine"},
	{"internal/ledger/upkeep"},
	{"internal/migrate"},
	{"internal/policy", "internal/compose"},
	{"internal/ledger"},
}

func within(pkg, prefix string) bool { return strings.HasPrefix(pkg+"/", prefix+"/") }

func layerOf(pkg string) int {
	layer, longest := len(layers), 0
	for n, prefixes := range layers {
		for _, prefix := range prefixes {
			if within(pkg, prefix) && len(prefix) > longest {
				layer, longest = n, len(prefix)
			}
		}
	}
	return layer
}

func TestImportsRunDownward(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), module+"guardedxrpc ")
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		pkg := strings.TrimPrefix(paths[0], module)
		for _, path := range paths[1:] {
			dep, isOurs := strings.CutPrefix(path, module)
			if !isOurs || within(pkg, "internal/testkit") {
				continue
			}
			assert.GreaterOrEqual(t, layerOf(dep), layerOf(pkg), "%s imports %s, which is above it", pkg, dep)
			if within(pkg, "cmd") {
				assert.False(t, within(dep, "internal/ledger") || within(dep, "internal/migrate"), "%s imports %s; ask ledgerfile", pkg, dep)
			}
		}
	}
}

func TestPackagesStayApart(t *testing.T) {
	for pkg, forbidden := range map[string][]string{
		"batchctx":    {module + "internal/ledger", "net/http\n"},
		"guardedxrpc": {module + "mockpds"},
		"mockpds":     {module + "batchctx", module + "ledgerfile", module + "guardedxrpc", module + "internal"},
	} {
		deps, err := exec.Command("go", "list", "-deps", module+pkg).Output()
		require.NoError(t, err)
		for _, dep := range forbidden {
			require.False(t, strings.Contains(string(deps), "\n"+dep), "%s imports %s", pkg, dep)
		}
	}
}

func TestTheLibraryLinksNoServer(t *testing.T) {
	deps := func(pkg string) string {
		out, err := exec.Command("go", "list", "-deps", module+pkg).Output()
		require.NoError(t, err)
		return string(out)
	}
	library, command := deps("guardedxrpc"), deps("cmd/bskyguard")
	for _, dep := range []string{
		module + "cmd/", "github.com/modelcontextprotocol/", "github.com/google/jsonschema-go", "golang.org/x/net/netutil",
		"github.com/ipld/go-car", "github.com/urfave/cli", "github.com/jackc/pgx", "github.com/nicholas-fedor/shoutrrr",
		"github.com/prometheus/client_golang/prometheus/promhttp",
	} {
		require.True(t, strings.Contains(command, "\n"+dep), "the command does not import %s, so this checks nothing", dep)
		require.False(t, strings.Contains(library, "\n"+dep), "guardedxrpc imports %s", dep)
	}
}

func TestModuleCanBeInstalled(t *testing.T) {
	mod, err := os.ReadFile("../../../go.mod")
	require.NoError(t, err)
	require.NotRegexp(t, `(?m)^(replace|exclude)\b`, string(mod), "go install refuses a module that has one")
}
