// Command bskyguard-vet reports Bluesky clients and writes that bypass the guard.
// Its -help says what it accepts and what it misses. Run it through go vet:
//
//	go vet -vettool="$(command -v bskyguard-vet)" ./...
package main

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/ctrlflow"
	"golang.org/x/tools/go/analysis/passes/inspect"
	"golang.org/x/tools/go/analysis/singlechecker"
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

Test files are not checked.

It errs towards a report where a function returns a new client for its callers to
wrap, where a client goes where its uses cannot all be seen, such as an exported
field, a map or a callback, and where a write goes through an http.Client whose
origin cannot be seen.

It misses clients built by code that is not vetted, the zero value of an
xrpc.Client field, a client that is wrapped on only some paths and stored on the
others, an endpoint whose name is not a constant or is stored in another package's
struct, a fork that renamed the client's type or fields, and a guarded transport
that is replaced through another pointer to its http.Client.`

func main() { singlechecker.Main(analyzer) }

var analyzer = &analysis.Analyzer{
	Name:      "unguarded",
	Doc:       doc,
	Requires:  []*analysis.Analyzer{inspect.Analyzer, ctrlflow.Analyzer},
	FactTypes: []analysis.Fact{new(fact)},
	Run:       run,
}

// A checker holds what is known about one package.
type checker struct {
	*analysis.Pass
	files []inspector.Cursor // without tests
	sources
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
	for file := range root.Children() {
		if !strings.HasSuffix(c.lineOf(file.Node().Pos()).file.Name(), "_test.go") {
			c.files = append(c.files, file)
			c.readExemptions(file.Node().(*ast.File))
		}
	}
	c.findSources()
	c.checkClients()
	c.exportFacts(c.checkRequests())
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

// every reports whether ok holds for all of a list.
func every[T any](list []T, ok func(T) bool) bool {
	return !slices.ContainsFunc(list, func(v T) bool { return !ok(v) })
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
