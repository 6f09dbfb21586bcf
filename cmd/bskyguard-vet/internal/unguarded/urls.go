package unguarded

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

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
