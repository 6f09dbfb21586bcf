package unguarded_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/analysistest"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"

	"github.com/bskyguard/bskyguard/cmd/bskyguard-vet/internal/unguarded"
)

func TestReports(t *testing.T) {
	analysistest.Run(t, analysistest.TestData(), unguarded.Analyzer,
		"built", "replaced", "direct", "exempt", "setup", "importer", "tested", "guide",
		"readers", "endpoints", "elsewhere", "foreign", "results",
		"github.com/bskyguard/bskyguard/mockpds")
}

func TestFixes(t *testing.T) {
	results := analysistest.RunWithSuggestedFixes(t, analysistest.TestData(), unguarded.Analyzer, "fixes", "nofix")
	require.Len(t, results, 2)
	for _, result := range results {
		pkg := result.Action.Package
		for _, d := range result.Action.Diagnostics {
			assert.Equal(t, pkg.Name == "fixes", len(d.SuggestedFixes) == 1, "has a fix: %s", pkg.Fset.Position(d.Pos))
		}
	}
}

func TestFixedCodeCompilesAndIsNotReported(t *testing.T) {
	gopath := analysistest.TestData()
	goldens, err := filepath.Glob(filepath.Join(gopath, "src", "fixes", "*.golden"))
	require.NoError(t, err)
	require.NotEmpty(t, goldens)
	fixed := map[string][]byte{}
	for _, golden := range goldens {
		fixed[strings.TrimSuffix(golden, ".golden")], err = os.ReadFile(golden)
		require.NoError(t, err)
	}

	pkgs, err := packages.Load(&packages.Config{
		Mode:    packages.LoadAllSyntax,
		Dir:     gopath,
		Env:     append(os.Environ(), "GOPATH="+gopath, "GO111MODULE=off", "GOWORK=off"),
		Overlay: fixed,
	}, "fixes")
	require.NoError(t, err)
	require.Zero(t, packages.PrintErrors(pkgs))

	graph, err := checker.Analyze([]*analysis.Analyzer{unguarded.Analyzer}, pkgs, nil)
	require.NoError(t, err)
	require.Len(t, graph.Roots, 1)
	require.NoError(t, graph.Roots[0].Err)
	assert.Empty(t, graph.Roots[0].Diagnostics)
}
