// Package unguarded defines an analyzer that finds ways to write to Bluesky
// that do not pass through the guard.
package unguarded

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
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
	files := slices.DeleteFunc(slices.Collect(root.Children()), func(file inspector.Cursor) bool {
		return strings.HasSuffix(pass.Fset.File(file.Node().Pos()).Name(), "_test.go")
	})
	c.sources = findSources(pass.TypesInfo, files)

	for _, file := range c.files {
		c.readExemptions(file.Node().(*ast.File))
	}
	c.checkForeignClients()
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

// Facts tell the packages that import this one what its exported names do.
type (
	// guardsParams marks a function that guards the clients it is given.
	guardsParams struct{ Indexes []int }
	// readsParams marks a function that only logs in or reads with the clients it
	// is given. indigo's generated queries get it like any other function, so the
	// analyzer needs no list of them.
	readsParams struct{ Indexes []int }
	// postsParams marks a function that posts, without the guard, to a URL that
	// some of its arguments help to make.
	postsParams struct {
		Indexes []int
		Parts   []string // what the function itself adds of an endpoint's name
	}
	// guardedHTTP marks a function that returns, or a variable that holds, an
	// http.Client or RoundTripper that carries the guard.
	guardedHTTP struct{}
	// namesEndpoint marks a function that returns, or a variable or field that
	// holds, a string or URL with all or part of a write endpoint's name in it.
	namesEndpoint struct{ Parts []string }
)

func (*guardsParams) AFact()  {}
func (*readsParams) AFact()   {}
func (*postsParams) AFact()   {}
func (*guardedHTTP) AFact()   {}
func (*namesEndpoint) AFact() {}

func (f *guardsParams) String() string  { return fmt.Sprint("guards ", f.Indexes) }
func (f *readsParams) String() string   { return fmt.Sprint("only reads with ", f.Indexes) }
func (f *postsParams) String() string   { return fmt.Sprint("posts to ", f.Indexes) }
func (*guardedHTTP) String() string     { return "guarded" }
func (f *namesEndpoint) String() string { return fmt.Sprint("names ", f.Parts) }

// exportFacts takes what checkRequests returned.
func (c *checker) exportFacts(posted map[*types.Var][]string) {
	if path := c.Pkg.Path(); path == "net/http" || strings.HasPrefix(path, indigoPath+"/") {
		posted = nil // What these send is judged by other rules.
	}
	for obj, fn := range c.funcs {
		if obj.Pkg() != c.Pkg || !obj.Exported() {
			continue
		}
		result := firstResult(fn.sig.Results())
		if isURLPart(result) {
			t := c.newTracer()
			t.trace(false, fn.results...)
			c.exportNames(obj, t)
		}
		if _, isDeclared := obj.(*types.Func); isDeclared {
			c.exportParams(obj, fn, posted)
			c.exportIf(sendsHTTP(result) && c.allCarryGuard(fn.results), obj, new(guardedHTTP))
		}
	}
	for v := range c.values {
		if v.Pkg() != c.Pkg || !v.Exported() {
			continue
		}
		if !isLocal(v) && isURLPart(v.Type()) {
			t := c.newTracer()
			t.traceVariable(v, token.NoPos, true)
			c.exportNames(v, t)
		}
		c.exportIf(sendsHTTP(v.Type()) && c.holdsGuard(v, token.NoPos), v, new(guardedHTTP))
	}
}

func (c *checker) exportParams(obj types.Object, fn *function, posted map[*types.Var][]string) {
	guards, reads, posts := new(guardsParams), new(readsParams), new(postsParams)
	for i, param := range slices.Collect(fn.sig.Params().Variables()) {
		_, isClient := kindOf(param.Type())
		if r := c.newReader(); (isClient || hasMethod(param.Type(), "LexDo")) && r.stored(param) && r.requests {
			reads.Indexes = append(reads.Indexes, i)
		}
		if isClient {
			if f := c.followParam(fn, holder{root: param}); f.guarded && f.written == nil && f.returned == nil {
				guards.Indexes = append(guards.Indexes, i)
			}
		}
		if parts, ok := posted[param]; ok {
			posts.Indexes, posts.Parts = append(posts.Indexes, i), append(posts.Parts, parts...)
		}
	}
	c.exportIf(guards.Indexes != nil, obj, guards)
	c.exportIf(reads.Indexes != nil, obj, reads)
	c.exportIf(posts.Indexes != nil, obj, posts)
}

func (c *checker) exportNames(obj types.Object, t *urlTracer) {
	parts := endpointParts(t.parts)
	c.exportIf(parts != nil, obj, &namesEndpoint{parts})
}

func (c *checker) exportIf(holds bool, obj types.Object, fact analysis.Fact) {
	if holds {
		c.ExportObjectFact(obj, fact)
	}
}

func sendsHTTP(t types.Type) bool {
	name := typeName(t)
	return name == "net/http.Client" || name == "net/http.RoundTripper"
}
