package unguarded

import (
	"fmt"
	"go/ast"
	"go/types"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// checkRequests reports writes made with net/http that are not seen to go
// through the guard.
func (c *checker) checkRequests() {
	var calls []*ast.CallExpr
	for _, file := range c.files {
		for cur := range file.Preorder((*ast.CallExpr)(nil)) {
			calls = append(calls, cur.Node().(*ast.CallExpr))
		}
	}
	for _, call := range calls {
		url := c.postURL(call)
		if url == nil {
			continue
		}
		if nsid, ok := writeEndpoint(c.urlParts(url)); ok && !c.sentGuarded(call, calls) {
			c.report(call, fmt.Sprintf("%s is requested without the guard: send it with an http.Client whose Transport is guardedxrpc.NewTransport", nsid))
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

// urlParts returns the string constants that url may be put together from.
func (c *checker) urlParts(url ast.Expr) []string {
	var parts []string
	seen := map[ast.Expr]bool{}
	// Inside a function that builds a URL, the arguments that count are those of
	// the call being followed, not those of its other callers.
	var collect func(root ast.Expr, askCallers bool)
	collect = func(root ast.Expr, askCallers bool) {
		if seen[root] {
			return
		}
		seen[root] = true
		ast.Inspect(root, func(n ast.Node) bool {
			e, ok := n.(ast.Expr)
			if !ok {
				return false
			}
			if s, ok := stringConstant(c.TypesInfo, e); ok {
				parts = append(parts, s)
				return false
			}
			if !isURLPart(firstResult(c.TypesInfo.TypeOf(e))) {
				return true
			}
			if call, ok := e.(*ast.CallExpr); ok && c.callee(call) != nil {
				for _, result := range c.callee(call).results {
					collect(result, false)
				}
			}
			// Every URL shares the fields of url.URL, so follow only this package's.
			if v := variable(c.TypesInfo, e); v != nil && v.Pkg() == c.Pkg {
				for _, src := range reaching(c.values, v, e.Pos()) {
					if askCallers || !src.argument {
						collect(src.expr, askCallers)
					}
				}
				for _, src := range reaching(c.paths, v, e.Pos()) {
					collect(src.expr, askCallers)
				}
			}
			return true
		})
	}
	collect(url, true)
	return parts
}

func isURLPart(t types.Type) bool {
	if t == nil {
		return false
	}
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Kind() == types.String || typeName(t) == "net/url.URL"
}

// writeEndpoint returns the write endpoint that parts name, whole or as a
// namespace and a method. Like a PDS, it ignores letter case.
func writeEndpoint(parts []string) (string, bool) {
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
	for _, nsid := range writeEndpoints {
		lower := strings.ToLower(nsid)
		method := strings.LastIndex(lower, ".") + 1
		if segments[lower] || segments[lower[:method]] && segments[lower[method:]] {
			return nsid, true
		}
	}
	return "", false
}
