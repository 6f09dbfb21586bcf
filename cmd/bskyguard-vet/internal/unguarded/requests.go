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

// postsParams marks a function that posts, without the guard, to a URL that
// some of its arguments help to make.
type postsParams struct {
	Indexes []int
	Parts   []string // what the function itself adds of an endpoint's name
}

func (*postsParams) AFact()           {}
func (f *postsParams) String() string { return fmt.Sprint("posts to ", f.Indexes) }

// checkRequests reports writes made with net/http that are not seen to go
// through the guard, whether here or by another package's function.
func (c *checker) checkRequests() {
	var calls []*ast.CallExpr
	for _, file := range c.files {
		for cur := range file.Preorder((*ast.CallExpr)(nil)) {
			calls = append(calls, cur.Node().(*ast.CallExpr))
		}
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
	c.exportPostsParams(posted)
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

// exportPostsParams marks the functions that have one of the posted parameters.
// What net/http and indigo's clients send is judged by other rules.
func (c *checker) exportPostsParams(posted map[*types.Var][]string) {
	if path := c.Pkg.Path(); path == "net/http" || strings.HasPrefix(path, indigoPath+"/") {
		return
	}
	for obj, fn := range c.funcs {
		if _, ok := obj.(*types.Func); !ok || !obj.Exported() {
			continue
		}
		var fact postsParams
		for i := range fn.sig.Params().Len() {
			if parts, ok := posted[fn.sig.Params().At(i)]; ok {
				fact.Indexes, fact.Parts = append(fact.Indexes, i), append(fact.Parts, parts...)
			}
		}
		if len(fact.Indexes) > 0 {
			c.ExportObjectFact(obj, &fact)
		}
	}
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

// namesEndpoint marks a function that returns, or a variable or field that
// holds, a string or URL with all or part of a write endpoint's name in it.
type namesEndpoint struct{ Parts []string }

func (*namesEndpoint) AFact()           {}
func (f *namesEndpoint) String() string { return fmt.Sprint("names ", f.Parts) }

// A urlOrigin is what a URL may be put together from.
type urlOrigin struct {
	parts  []string     // string constants
	params []*types.Var // whose callers in other packages may supply more
}

func (c *checker) originOf(exprs ...ast.Expr) urlOrigin {
	t := urlTracer{checker: c, seen: map[ast.Expr]bool{}}
	for _, e := range exprs {
		t.trace(e, true)
	}
	return t.urlOrigin
}

type urlTracer struct {
	*checker
	urlOrigin
	seen map[ast.Expr]bool
}

// trace adds what root is made from. Inside a function that builds a URL, the
// arguments that count are those of the call being followed, so askCallers is
// false there.
func (t *urlTracer) trace(root ast.Expr, askCallers bool) {
	if t.seen[root] {
		return
	}
	t.seen[root] = true
	ast.Inspect(root, func(n ast.Node) bool {
		e, ok := n.(ast.Expr)
		if !ok {
			return false
		}
		if s, ok := stringConstant(t.TypesInfo, e); ok {
			t.parts = append(t.parts, s)
			return false
		}
		if !isURLPart(firstResult(t.TypesInfo.TypeOf(e))) {
			return true
		}
		if call, ok := e.(*ast.CallExpr); ok {
			t.traceCall(call)
		} else if v := variable(t.TypesInfo, e); v != nil {
			t.traceVariable(v, e.Pos(), askCallers)
		}
		return true
	})
}

func (t *urlTracer) traceCall(call *ast.CallExpr) {
	if fn := t.callee(call); fn != nil {
		for _, result := range fn.results {
			t.trace(result, false)
		}
	} else if obj := typeutil.Callee(t.TypesInfo, call); obj != nil {
		t.importParts(obj)
	}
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
			t.trace(src.expr, askCallers)
		}
	}
}

func (t *urlTracer) importParts(obj types.Object) {
	var fact namesEndpoint
	if t.ImportObjectFact(obj, &fact) {
		t.parts = append(t.parts, fact.Parts...)
	}
}

// exportEndpointNames tells other packages which write endpoints this one's
// functions, variables and fields name.
func (c *checker) exportEndpointNames() {
	export := func(obj types.Object, trace func(*urlTracer)) {
		t := urlTracer{checker: c, seen: map[ast.Expr]bool{}}
		trace(&t)
		if parts := endpointParts(t.parts); len(parts) > 0 {
			c.ExportObjectFact(obj, &namesEndpoint{parts})
		}
	}
	for obj, fn := range c.funcs {
		if obj.Pkg() == c.Pkg && obj.Exported() && isURLPart(firstResult(fn.sig.Results())) {
			export(obj, func(t *urlTracer) {
				for _, result := range fn.results {
					t.trace(result, false)
				}
			})
		}
	}
	for v := range c.values {
		if v.Pkg() == c.Pkg && v.Exported() && !isLocal(v) && isURLPart(v.Type()) {
			export(v, func(t *urlTracer) { t.traceVariable(v, token.NoPos, true) })
		}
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
