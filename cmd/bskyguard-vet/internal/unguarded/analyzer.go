// Package unguarded defines an analyzer that finds ways to write to Bluesky
// that do not pass through the guard.
package unguarded

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/ctrlflow"
	"golang.org/x/tools/go/analysis/passes/inspect"
	"golang.org/x/tools/go/ast/inspector"
)

const doc = `report Bluesky clients and writes that bypass the guard

The analyzer reports an xrpc.Client or atclient.APIClient that is built and not
handed to guardedxrpc.New, Wrap, WrapAPI or WrapAPIResult; an assignment to a
client's Client field that is not followed by one of those calls; a write
endpoint that is requested through net/http without guardedxrpc.NewTransport;
and a client from an older or forked indigo, which it cannot check.

A client that is seen only to log in or read is not reported. To exempt another
that never writes, give the reason on its line or the one above:

	//bskyguard:unguarded reads public profiles only

Test files are not checked.`

// Analyzer reports Bluesky clients and writes that bypass the guard.
var Analyzer = &analysis.Analyzer{
	Name:      "unguarded",
	Doc:       doc,
	Requires:  []*analysis.Analyzer{inspect.Analyzer, ctrlflow.Analyzer},
	FactTypes: []analysis.Fact{new(guardsParams), new(guardedHTTP), new(readsParams), new(namesEndpoint), new(postsParams)},
	Run:       run,
}

// A checker holds what is known about one package.
type checker struct {
	*analysis.Pass
	*sources
	files  []inspector.Cursor
	cfgs   *ctrlflow.CFGs
	exempt map[line]bool

	// bare holds the Client selectors that are reached while their client has
	// no guard, and whether that client is exempt.
	bare map[*ast.SelectorExpr]bool

	// active holds the nodes being followed, so that cycles end.
	active map[ast.Node]bool
	// helpers remembers what a function does with a client it is given.
	helpers map[holder]*fate
}

func run(pass *analysis.Pass) (any, error) {
	// The guard sends beneath itself, and the mock's clients are for tests.
	if pkg := pass.Pkg.Path(); pkg == guardPath || pkg == mockPath {
		return nil, nil
	}
	c := &checker{
		Pass:    pass,
		cfgs:    pass.ResultOf[ctrlflow.Analyzer].(*ctrlflow.CFGs),
		exempt:  map[line]bool{},
		bare:    map[*ast.SelectorExpr]bool{},
		active:  map[ast.Node]bool{},
		helpers: map[holder]*fate{},
	}
	root := pass.ResultOf[inspect.Analyzer].(*inspector.Inspector).Root()
	c.files = slices.DeleteFunc(slices.Collect(root.Children()), func(file inspector.Cursor) bool {
		return strings.HasSuffix(pass.Fset.File(file.Node().Pos()).Name(), "_test.go")
	})
	c.sources = findSources(pass.TypesInfo, c.files)

	for _, file := range c.files {
		c.readExemptions(file.Node().(*ast.File))
	}
	c.checkForeignClients()
	c.checkClients()
	c.checkRequests()
	c.exportFacts()
	c.exportEndpointNames()
	return nil, nil
}

func (c *checker) report(n ast.Node, message string, fixes ...analysis.SuggestedFix) {
	if !c.isExempt(n) {
		c.Report(analysis.Diagnostic{Pos: n.Pos(), End: n.End(), Message: message, SuggestedFixes: fixes})
	}
}

// once returns look's answer, or false if n is already being looked into.
func (c *checker) once(n ast.Node, look func() bool) bool {
	if c.active[n] {
		return false
	}
	c.active[n] = true
	defer delete(c.active, n)
	return look()
}

const directive = "//bskyguard:unguarded"

type line struct {
	file   *token.File
	number int
}

func (c *checker) lineOf(pos token.Pos) line {
	file := c.Fset.File(pos)
	return line{file, file.PositionFor(pos, false).Line}
}

func (c *checker) isExempt(n ast.Node) bool {
	return c.exempt[c.lineOf(n.Pos())]
}

// readExemptions notes the lines that file exempts. A comment after code exempts
// its own line; one that stands alone exempts the next.
func (c *checker) readExemptions(file *ast.File) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			words := strings.Fields(comment.Text)
			if words[0] != directive {
				continue
			}
			if len(words) == 1 {
				c.Reportf(comment.Pos(), "%s needs a reason: say why this never writes", directive)
				continue
			}
			at := c.lineOf(comment.Pos())
			if !c.hasCode(file, at) {
				at.number++
			}
			c.exempt[at] = true
		}
	}
}

func (c *checker) hasCode(file *ast.File, at line) bool {
	for n := range ast.Preorder(file) {
		switch n.(type) {
		case *ast.Comment, *ast.CommentGroup:
		default:
			if c.lineOf(n.Pos()) == at || c.lineOf(n.End()) == at {
				return true
			}
		}
	}
	return false
}
