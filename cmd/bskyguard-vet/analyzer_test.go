package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/analysis"
	driver "golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"
)

// A loader reads packages from testdata, where small ones stand in for the
// standard library too. analysistest would type-check the real net/http.
type loader struct {
	t      *testing.T
	fset   *token.FileSet
	suffix string // of the files to read for the package fixes
	loaded map[string]*packages.Package
}

func (l *loader) Import(path string) (*types.Package, error) { return l.load(path).Types, nil }

func (l *loader) load(path string) *packages.Package {
	if pkg := l.loaded[path]; pkg != nil {
		return pkg
	}
	pattern := "*.go"
	if path == "fixes" {
		pattern += l.suffix
	}
	names, err := filepath.Glob(filepath.Join("testdata", "*", path, pattern))
	require.NoError(l.t, err)
	require.NotEmpty(l.t, names, path)
	pkg := &packages.Package{ID: path, PkgPath: path, Name: filepath.Base(path), Fset: l.fset, TypesSizes: types.SizesFor("gc", "amd64"), Imports: map[string]*packages.Package{}, TypesInfo: &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Selections: map[*ast.SelectorExpr]*types.Selection{},
		Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Implicits: map[ast.Node]types.Object{}, Scopes: map[ast.Node]*types.Scope{},
	}}
	for _, name := range names {
		file, err := parser.ParseFile(l.fset, name, nil, parser.ParseComments)
		require.NoError(l.t, err)
		pkg.Syntax = append(pkg.Syntax, file)
	}
	pkg.Types, err = (&types.Config{Importer: l}).Check(path, l.fset, pkg.Syntax, pkg.TypesInfo)
	require.NoError(l.t, err)
	for _, imported := range pkg.Types.Imports() {
		pkg.Imports[imported.Path()] = l.loaded[imported.Path()]
	}
	l.loaded[path] = pkg
	return pkg
}

func analyze(t *testing.T, path, suffix string) *driver.Action {
	l := &loader{t, token.NewFileSet(), suffix, map[string]*packages.Package{}}
	graph, err := driver.Analyze([]*analysis.Analyzer{analyzer}, []*packages.Package{l.load(path)}, nil)
	require.NoError(t, err)
	require.NoError(t, graph.Roots[0].Err)
	return graph.Roots[0]
}

// TestReports requires one report on each line that has a "want" comment, and no other.
func TestReports(t *testing.T) {
	marker := regexp.MustCompile("want `(.*)`")
	for _, path := range append(strings.Fields(`built replaced direct exempt setup importer tested guide
		readers endpoints elsewhere foreign results fixes nofix`), mockPath) {
		t.Run(path, func(t *testing.T) {
			result := analyze(t, path, "")
			place := func(pos token.Pos) string {
				at := result.Package.Fset.Position(pos)
				return fmt.Sprint(at.Filename, ":", at.Line)
			}
			wanted := map[string]string{}
			for _, file := range result.Package.Syntax {
				for _, group := range file.Comments {
					for _, comment := range group.List {
						if match := marker.FindStringSubmatch(comment.Text); match != nil {
							wanted[place(comment.Pos())] = match[1]
						}
					}
				}
			}
			for _, d := range result.Diagnostics {
				if pattern, ok := wanted[place(d.Pos)]; assert.True(t, ok, "%s: %s", place(d.Pos), d.Message) {
					assert.Regexp(t, pattern, d.Message, place(d.Pos))
				}
				delete(wanted, place(d.Pos))
			}
			assert.Empty(t, wanted, "not reported")
		})
	}
}

func TestFixes(t *testing.T) {
	result := analyze(t, "fixes", "")
	var edits []analysis.TextEdit
	for _, d := range result.Diagnostics {
		require.Len(t, d.SuggestedFixes, 1, result.Package.Fset.Position(d.Pos))
		edits = append(edits, d.SuggestedFixes[0].TextEdits...)
	}
	// The last edit comes first, and go vet too makes equal edits once.
	slices.SortFunc(edits, func(a, b analysis.TextEdit) int { return int(b.Pos - a.Pos) })
	edits = slices.CompactFunc(edits, func(a, b analysis.TextEdit) bool { return a.Pos == b.Pos && bytes.Equal(a.NewText, b.NewText) })
	for _, syntax := range result.Package.Syntax {
		file := result.Package.Fset.File(syntax.Pos())
		source, err := os.ReadFile(file.Name())
		require.NoError(t, err)
		for _, edit := range edits {
			if result.Package.Fset.File(edit.Pos) == file {
				source = slices.Replace(source, file.Offset(edit.Pos), file.Offset(edit.End), edit.NewText...)
			}
		}
		fixed, err := format.Source(source)
		require.NoError(t, err)
		golden, err := os.ReadFile(file.Name() + ".golden")
		require.NoError(t, err)
		assert.Equal(t, string(golden), string(fixed))
	}
}

func TestFixedCodeCompilesAndIsNotReported(t *testing.T) {
	assert.Empty(t, analyze(t, "fixes", ".golden").Diagnostics)
}

func TestNoFixIsOfferedWhereNoneIsSafe(t *testing.T) {
	reports := analyze(t, "nofix", "").Diagnostics
	require.NotEmpty(t, reports)
	for _, d := range reports {
		assert.Empty(t, d.SuggestedFixes, d.Message)
	}
}
