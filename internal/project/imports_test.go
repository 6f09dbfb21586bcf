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

func TestModuleCanBeInstalled(t *testing.T) {
	mod, err := os.ReadFile("../../go.mod")
	require.NoError(t, err)
	require.NotRegexp(t, `(?m)^(replace|exclude)\b`, string(mod), "go install refuses a module that has one")
}
