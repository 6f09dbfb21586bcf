package project_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportsRunOneWay(t *testing.T) {
	for pkg, forbidden := range map[string][]string{
		"batchctx":    {module + "ledgerfile", module + "guardedxrpc", "net/http\n"},
		"ledgerfile":  {module + "guardedxrpc"},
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

// indigo's lexicon validator links net/http, so only this module's packages are asked.
func TestTheEngineDoesNotUseHTTP(t *testing.T) {
	const importers = `{{if and .Module .Module.Main}}{{range .Imports}}{{$.ImportPath}} imports {{.}};{{end}}{{end}}`
	imports, err := exec.Command("go", "list", "-deps", "-f", importers, module+"internal/engine").Output()
	require.NoError(t, err)
	require.Contains(t, string(imports), " imports time;")
	require.NotContains(t, string(imports), " imports net/http;")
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
		"github.com/urfave/cli", "github.com/jackc/pgx", "github.com/nicholas-fedor/shoutrrr",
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
