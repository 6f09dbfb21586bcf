package unguarded

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// checkRequests reports writes made with net/http that are not seen to go
// through the guard, whether here or by another package's function.
// It returns the parameters that help to make a URL that is posted to without the
// guard, each with what its function adds of an endpoint's name.
func (c *checker) checkRequests() map[*types.Var][]string {
	var calls []*ast.CallExpr
	for cur := range c.nodes((*ast.CallExpr)(nil)) {
		calls = append(calls, cur.Node().(*ast.CallExpr))
	}
	posted := map[*types.Var][]string{}
	for _, call := range calls {
		origin, ok := c.unguardedPost(call, calls)
		if !ok || c.isExempt(call) {
			continue
		}
		if nsid, ok := writeEndpoint(origin.parts); ok {
			c.report(call, fmt.Sprintf("%s is requested without the guard: send it with an http.Client whose Transport is guardedxrpc.NewTransport", nsid))
			continue
		}
		for _, param := range origin.params {
			posted[param] = append(posted[param], endpointParts(origin.parts)...)
		}
	}
	return posted
}

// unguardedPost returns the origin of the URL, if call may post to one without the guard.
func (c *checker) unguardedPost(call *ast.CallExpr, calls []*ast.CallExpr) (urlOrigin, bool) {
	if url := c.postURL(call); url != nil {
		return c.originOf(url), !c.sentGuarded(call, calls)
	}
	var fact postsParams
	fn, ok := typeutil.Callee(c.TypesInfo, call).(*types.Func)
	if !ok || !c.ImportObjectFact(fn, &fact) || slices.ContainsFunc(call.Args, c.carriesGuard) {
		return urlOrigin{}, false
	}
	// The other package may have been handed the guard when its client was built.
	if sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok && fn.Signature().Recv() != nil && c.carriesGuard(sel.X) {
		return urlOrigin{}, false
	}
	var args []ast.Expr
	for _, i := range fact.Indexes {
		if i < len(call.Args) {
			args = append(args, call.Args[i])
		}
	}
	origin := c.originOf(args...)
	origin.parts = append(origin.parts, fact.Parts...)
	return origin, true
}

// postURL returns the URL argument of a net/http call that may make a POST.
func (c *checker) postURL(call *ast.CallExpr) ast.Expr {
	args := call.Args
	switch calleeName(c.TypesInfo, call) {
	case "net/http.Post", "(*net/http.Client).Post":
		return args[0]
	case "net/http.NewRequestWithContext":
		args = args[1:]
	case "net/http.NewRequest":
	default:
		return nil
	}
	if len(args) < 2 {
		return nil // the arguments are another call's results
	}
	if method, ok := stringConstant(c.TypesInfo, args[0]); ok && method != http.MethodPost {
		return nil
	}
	return args[1]
}

// sentGuarded reports whether every client seen to send the request that call
// makes carries the guard.
func (c *checker) sentGuarded(call *ast.CallExpr, calls []*ast.CallExpr) bool {
	fn := typeutil.Callee(c.TypesInfo, call)
	switch calleeName(c.TypesInfo, call) {
	case "net/http.Post":
		return c.holdsGuard(fn.Pkg().Scope().Lookup("DefaultClient").(*types.Var), call.Pos())
	case "(*net/http.Client).Post":
		return c.carriesGuard(ast.Unparen(call.Fun).(*ast.SelectorExpr).X)
	}
	var senders []ast.Expr
	for _, send := range calls {
		sel, ok := ast.Unparen(send.Fun).(*ast.SelectorExpr)
		if ok && (sel.Sel.Name == "Do" || sel.Sel.Name == "RoundTrip") && len(send.Args) == 1 && c.mayBeRequest(send.Args[0], call) {
			senders = append(senders, sel.X)
		}
	}
	return c.allCarryGuard(senders)
}

// mayBeRequest reports whether e may be the request that made returns.
func (c *checker) mayBeRequest(e ast.Expr, made *ast.CallExpr) bool {
	return ast.Unparen(e) == made || c.once(e, func() bool {
		mayBe := func(e ast.Expr) bool { return c.mayBeRequest(e, made) }
		call, ok := ast.Unparen(e).(*ast.CallExpr)
		if !ok {
			srcs := reaching(c.values, variable(c.TypesInfo, e), e.Pos())
			return slices.ContainsFunc(srcs, func(src source) bool { return mayBe(src.expr) })
		}
		if fn := c.callee(call); fn != nil {
			return slices.ContainsFunc(fn.results, mayBe)
		}
		sel, ok := call.Fun.(*ast.SelectorExpr)
		return ok && mayBe(sel.X) // WithContext and Clone
	})
}

// A urlOrigin is what a URL may be put together from.
type urlOrigin struct {
	parts  []string     // string constants
	params []*types.Var // whose callers in other packages may supply more
}

func (c *checker) originOf(exprs ...ast.Expr) urlOrigin {
	t := c.newTracer()
	t.trace(true, exprs...)
	return t.urlOrigin
}

type urlTracer struct {
	*checker
	urlOrigin
	seen map[ast.Expr]bool
}

func (c *checker) newTracer() *urlTracer { return &urlTracer{checker: c, seen: map[ast.Expr]bool{}} }

// trace adds what roots are made from. Inside a function that builds a URL, the
// arguments that count are those of the call being followed, so askCallers is
// false there.
func (t *urlTracer) trace(askCallers bool, roots ...ast.Expr) {
	for _, root := range roots {
		if !t.seen[root] {
			t.seen[root] = true
			ast.Inspect(root, func(n ast.Node) bool { return t.traceNode(n, askCallers) })
		}
	}
}

func (t *urlTracer) traceNode(n ast.Node, askCallers bool) (lookInside bool) {
	e, ok := n.(ast.Expr)
	if !ok {
		return false
	}
	if s, ok := stringConstant(t.TypesInfo, e); ok {
		t.parts = append(t.parts, s)
		return false
	}
	switch call, isCall := e.(*ast.CallExpr); {
	case !isURLPart(firstResult(t.TypesInfo.TypeOf(e))):
	case isCall && t.callee(call) != nil:
		t.trace(false, t.callee(call).results...)
	case isCall:
		t.importParts(typeutil.Callee(t.TypesInfo, call))
	case variable(t.TypesInfo, e) != nil:
		t.traceVariable(variable(t.TypesInfo, e), e.Pos(), askCallers)
	}
	return true
}

func (t *urlTracer) traceVariable(v *types.Var, pos token.Pos, askCallers bool) {
	// Every URL shares the fields of url.URL, so follow only this package's.
	if v.Pkg() != t.Pkg {
		t.importParts(v.Origin())
		return
	}
	if askCallers && v.Kind() == types.ParamVar {
		t.params = append(t.params, v)
	}
	for _, src := range slices.Concat(reaching(t.values, v, pos), reaching(t.paths, v, pos)) {
		if askCallers || !src.argument {
			t.trace(askCallers, src.expr)
		}
	}
}

func (t *urlTracer) importParts(obj types.Object) {
	var fact namesEndpoint
	if obj != nil && t.ImportObjectFact(obj, &fact) {
		t.parts = append(t.parts, fact.Parts...)
	}
}

func isURLPart(t types.Type) bool {
	if t == nil {
		return false
	}
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Kind() == types.String || typeName(t) == "net/url.URL"
}

// segmentsOf returns the path segments in parts. Like a PDS, it ignores letter case.
func segmentsOf(parts []string) map[string]bool {
	segments := map[string]bool{}
	for i, part := range parts {
		if i > 0 && strings.HasSuffix(parts[i-1], "=") {
			continue // the value of a query parameter
		}
		part, _, _ = strings.Cut(strings.ToLower(part), "?")
		for segment := range strings.SplitSeq(part, "/") {
			segments[strings.TrimSuffix(strings.TrimPrefix(segment, "%s"), "%s")] = true
		}
	}
	return segments
}

// spellings returns an NSID in lower case, and its namespace and method.
func spellings(nsid string) (whole, namespace, method string) {
	whole = strings.ToLower(nsid)
	i := strings.LastIndex(whole, ".") + 1
	return whole, whole[:i], whole[i:]
}

// writeEndpoint returns the write endpoint that parts name, whole or as a
// namespace and a method.
func writeEndpoint(parts []string) (string, bool) {
	segments := segmentsOf(parts)
	for _, nsid := range writeEndpoints {
		if whole, namespace, method := spellings(nsid); segments[whole] || segments[namespace] && segments[method] {
			return nsid, true
		}
	}
	return "", false
}

// endpointParts returns what of parts can help to name a write endpoint.
func endpointParts(parts []string) (kept []string) {
	segments := segmentsOf(parts)
	for _, nsid := range writeEndpoints {
		whole, namespace, method := spellings(nsid)
		for _, s := range []string{whole, namespace, method} {
			if segments[s] && !slices.Contains(kept, s) {
				kept = append(kept, s)
			}
		}
	}
	return kept
}
