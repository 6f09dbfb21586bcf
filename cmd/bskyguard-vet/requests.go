package main

import (
	"fmt"
	"go/ast"
	"go/types"
	"net/http"
	"slices"
	"strings"
)

// checkRequests reports writes made with net/http that are not seen to go
// through the guard, whether here or by another package's function.
// It returns the parameters that help to make a URL that is posted to without the
// guard, each with what its function adds of an endpoint's name.
func (c *checker) checkRequests() map[*types.Var][]string {
	posted := map[*types.Var][]string{}
	for _, call := range c.calls {
		url := c.unguardedURL(call)
		if url == nil || c.isExempt(call) {
			continue
		}
		parts := endpointParts(slices.Concat(c.factOf(c.objectOf(call)).Adds, url.parts))
		if nsid, ok := writeEndpoint(parts); ok {
			c.report(call, fmt.Sprintf("%s is requested without the guard: send it with an http.Client whose Transport is guardedxrpc.NewTransport", nsid))
			continue
		}
		for _, param := range url.params {
			posted[param] = append(posted[param], parts...)
		}
	}
	return posted
}

// unguardedURL returns the origin of the URL to which call may post without the guard, or nil.
func (c *checker) unguardedURL(call *ast.CallExpr) *origin {
	callee, guarded := c.objectOf(call), false
	var urls []ast.Expr
	switch name := calleeName(c.TypesInfo, call); {
	case name == "net/http.Post":
		urls, guarded = call.Args[:1], c.holdsGuard(callee.Pkg().Scope().Lookup("DefaultClient"), call.Pos())
	case name == "(*net/http.Client).Post":
		urls, guarded = call.Args[:1], c.carriesGuard(receiverOf(call))
	case (name == "net/http.NewRequest" || name == "net/http.NewRequestWithContext") && len(call.Args) >= 3:
		args := call.Args[len(call.Args)-3:] // method, URL and body
		if method, ok := stringConstant(c.TypesInfo, args[0]); !ok || method == http.MethodPost {
			urls, guarded = args[1:2], c.allCarryGuard(c.senders(call))
		}
	default:
		for _, i := range c.factOf(callee).Posts {
			urls = append(urls, call.Args[min(i, len(call.Args)):min(i+1, len(call.Args))]...)
		}
		// The other package may be handed the guard now, or have been when its client was built.
		guarded = urls != nil && (slices.ContainsFunc(call.Args, c.carriesGuard) || c.carriesGuard(receiverOf(call)))
	}
	if urls == nil || guarded {
		return nil
	}
	return c.trace(isURLPart, true, urls...)
}

// senders returns the clients that are seen to send the request that made returns.
func (c *checker) senders(made *ast.CallExpr) (clients []ast.Expr) {
	isRequest := func(t types.Type) bool { return typeName(t) == "net/http.Request" }
	for _, call := range c.calls {
		sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr)
		if ok && (sel.Sel.Name == "Do" || sel.Sel.Name == "RoundTrip") && c.trace(isRequest, true, call.Args...).seen[made] {
			clients = append(clients, sel.X)
		}
	}
	return clients
}

// An origin is what a URL or a request may be put together from.
type origin struct {
	*checker
	follows func(types.Type) bool // the types of the variables and results that are looked into
	seen    map[ast.Expr]bool
	parts   []string     // string constants
	params  []*types.Var // whose callers in other packages may supply more
}

func (c *checker) trace(follows func(types.Type) bool, askCallers bool, exprs ...ast.Expr) *origin {
	o := &origin{checker: c, follows: follows, seen: map[ast.Expr]bool{}}
	o.add(askCallers, exprs)
	return o
}

// add adds what exprs are made from. Inside a function that builds a URL, the
// arguments that count are those of the call being followed, so askCallers is
// false there.
func (o *origin) add(askCallers bool, exprs []ast.Expr) {
	for _, e := range exprs {
		ast.Inspect(e, func(n ast.Node) bool {
			e, ok := n.(ast.Expr)
			return ok && !o.seen[e] && o.addOne(askCallers, e)
		})
	}
}

func (o *origin) addOne(askCallers bool, e ast.Expr) (lookInside bool) {
	o.seen[e] = true
	if s, ok := stringConstant(o.TypesInfo, e); ok {
		o.parts = append(o.parts, s)
		return false
	}
	call, isCall := e.(*ast.CallExpr)
	switch obj, v := o.objectOf(e), variable(o.TypesInfo, e); {
	case obj == nil || o.TypesInfo.TypeOf(e) == nil || !o.follows(firstResult(o.TypesInfo.TypeOf(e))):
	case obj.Pkg() != o.Pkg: // Every URL shares the fields of url.URL, so only this package's are followed.
		o.parts = append(o.parts, o.factOf(obj).Names...)
	case isCall && o.callee(call) != nil:
		o.add(false, o.callee(call).results)
	case v != nil:
		if askCallers && v.Kind() == types.ParamVar {
			o.params = append(o.params, v)
		}
		o.add(askCallers, o.reaching(v, e.Pos(), askCallers))
	}
	return true
}

func isURLPart(t types.Type) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Kind() == types.String || typeName(t) == "net/url.URL"
}

// spellings returns an NSID in lower case, and its namespace and method.
func spellings(nsid string) []string {
	whole := strings.ToLower(nsid)
	i := strings.LastIndex(whole, ".") + 1
	return []string{whole, whole[:i], whole[i:]}
}

// endpointParts returns the path segments in parts that can help to name a write
// endpoint. Like a PDS, it ignores letter case.
func endpointParts(parts []string) (kept []string) {
	for i, part := range parts {
		if i > 0 && strings.HasSuffix(parts[i-1], "=") {
			continue // the value of a query parameter
		}
		part, _, _ = strings.Cut(strings.ToLower(part), "?")
		for segment := range strings.SplitSeq(part, "/") {
			segment = strings.TrimSuffix(strings.TrimPrefix(segment, "%s"), "%s")
			spells := func(nsid string) bool { return slices.Contains(spellings(nsid), segment) }
			if slices.ContainsFunc(writeEndpoints, spells) && !slices.Contains(kept, segment) {
				kept = append(kept, segment)
			}
		}
	}
	return kept
}

// writeEndpoint returns the write endpoint that the result of endpointParts
// names, whole or as a namespace and a method.
func writeEndpoint(parts []string) (string, bool) {
	for _, nsid := range writeEndpoints {
		if s := spellings(nsid); slices.Contains(parts, s[0]) || slices.Contains(parts, s[1]) && slices.Contains(parts, s[2]) {
			return nsid, true
		}
	}
	return "", false
}
