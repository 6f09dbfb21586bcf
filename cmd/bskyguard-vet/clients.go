package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// checkClients reports clients that are built, or given another http.Client,
// and then not guarded. Package variables go first and the rest in source
// order, because a client's verdict bears on those that borrow its Client field.
func (c *checker) checkClients() {
	var vars, funcs []inspector.Cursor
	for _, file := range c.files {
		for decl := range file.Children() {
			if _, ok := decl.Node().(*ast.FuncDecl); ok {
				funcs = append(funcs, decl)
			} else {
				vars = append(vars, decl)
			}
		}
	}
	foreign := map[string]bool{}
	for _, decl := range slices.Concat(vars, funcs) {
		for cur := range decl.Preorder() {
			c.checkForeign(cur.Node(), foreign)
			switch n := cur.Node().(type) {
			case *ast.CompositeLit:
				c.checkLiteral(cur, n)
			case *ast.CallExpr:
				if buildsClient(c.TypesInfo, n) {
					c.checkBuilt(cur)
				}
			case *ast.ValueSpec:
				c.checkZeroValues(cur, n)
			case *ast.AssignStmt:
				c.checkReplacements(cur, n)
			}
		}
	}
}

func (c *checker) checkLiteral(cur inspector.Cursor, lit *ast.CompositeLit) {
	if _, ok := kindOf(c.TypesInfo.TypeOf(lit)); !ok {
		return
	}
	for i, elt := range lit.Elts {
		if literalField(c.TypesInfo, lit, i).Name() == "Client" && c.carriesGuard(literalValue(elt)) {
			return
		}
	}
	if addr, ok := cur.Parent().Node().(*ast.UnaryExpr); ok && addr.Op == token.AND {
		cur = cur.Parent()
	}
	c.checkBuilt(cur)
}

func (c *checker) checkBuilt(cur inspector.Cursor) {
	if c.onlyReads(cur) {
		return
	}
	e := cur.Node().(ast.Expr)
	kind, _ := kindOf(firstResult(c.TypesInfo.TypeOf(e)))
	c.judge(e, kind, c.followValue(cur), unguardedMessage(kind), c.fixBuilt(cur, kind))
}

func (c *checker) checkZeroValues(cur inspector.Cursor, spec *ast.ValueSpec) {
	for i, name := range spec.Names {
		v := variable(c.TypesInfo, name)
		// A variable that is given a whole client is judged by that client.
		if v == nil || name.Name == "_" || len(spec.Values) > 0 || isPointer(v.Type()) || len(c.values[v]) > 0 {
			continue
		}
		if kind, ok := kindOf(v.Type()); ok && !c.onlyReads(cur.ChildAt(edge.ValueSpec_Names, i)) {
			fix := c.wrapAfter(cur.Parent().Parent(), name, kind)
			c.judge(name, kind, c.followHolder(cur, holder{root: v}), unguardedMessage(kind), fix)
		}
	}
}

// checkReplacements looks at assignments to c.Client and c.Client.Transport.
func (c *checker) checkReplacements(cur inspector.Cursor, assign *ast.AssignStmt) {
	for i, lhs := range assign.Lhs {
		sel, kind, ok := clientField(c.TypesInfo, cmp.Or(transportOwner(c.TypesInfo, lhs), lhs))
		if !ok || c.bare[sel] || i < len(assign.Rhs) && c.carriesGuard(assign.Rhs[i]) {
			continue
		}
		f := new(fate)
		if h, ok := holderOf(c.TypesInfo, sel); ok {
			h.path = strings.TrimSuffix(h.path, "Client.")
			f = c.followHolder(cur, h)
		}
		message := fmt.Sprintf("assigning %s removes the guard: call guardedxrpc.%s afterwards", types.ExprString(lhs), kind.wrap)
		c.judge(lhs, kind, f, message, c.wrapAfter(cur, sel.X, kind))
	}
}

func unguardedMessage(kind clientKind) string {
	return fmt.Sprintf("%s is not guarded: pass it to guardedxrpc.%s, or say why it never writes with %s REASON", kind.name, kind.wrap, directive)
}

// judge reports the client at n if its fate calls for it. The message is for a
// client that never reaches the guard.
func (c *checker) judge(n ast.Node, kind clientKind, f *fate, message string, fixes []analysis.SuggestedFix) {
	for _, sel := range f.fields {
		c.bare[sel] = c.isExempt(n)
	}
	tooLate := func(verb string, use ast.Node) string {
		return fmt.Sprintf("%s can be %s on line %d without the guard: call guardedxrpc.%s first", kind.name, verb, c.lineOf(use.Pos()).number, kind.wrap)
	}
	switch {
	case c.isExempt(n):
	case !f.reachesGuard():
		c.report(n, message, fixes...)
	case f.written != nil:
		c.report(n, tooLate("used to write", f.written), fixes...)
	case f.returned != nil:
		c.report(n, tooLate("returned", f.returned), fixes...)
	default:
		for _, cp := range f.copies {
			message := fmt.Sprintf("%s is copied before it is guarded: call guardedxrpc.%s first, or on the copy too", kind.name, kind.wrap)
			c.report(cp.Node(), message, c.fixBuilt(cp, kind)...)
		}
	}
}

// checkForeign says so where a package uses a client that the analyzer cannot judge,
// since silence would read as approval. It reports the first use of each such type.
func (c *checker) checkForeign(n ast.Node, reported map[string]bool) {
	e, _ := n.(ast.Expr)
	if t := firstResult(c.TypesInfo.TypeOf(e)); c.isForeignClient(t) && !reported[typeName(t)] {
		reported[typeName(t)] = true
		c.report(e, fmt.Sprintf("cannot check %s, which is from an older or forked indigo: move to the %s that bskyguard requires, as its docs/go.md shows", typeName(t), indigoPath))
	}
}

// isForeignClient reports whether t is shaped like one of indigo's clients and
// is not one that the guard can wrap.
func (c *checker) isForeignClient(t types.Type) bool {
	named, ok := deref(t).(*types.Named)
	if !ok || named.Obj().Pkg() == nil || named.Obj().Pkg() == c.Pkg {
		return false
	}
	if _, ok := kindOf(t); ok {
		return !hasMethod(named, "LexDo")
	}
	switch obj := named.Obj(); obj.Name() {
	case "Client":
		return hasField(named, "Host") && hasField(named, "Auth") && (obj.Pkg().Name() == "xrpc" || hasField(named, "AdminToken"))
	case "APIClient":
		return hasField(named, "Host") && hasField(named, "Auth") && hasField(named, "AccountDID")
	}
	return false
}

// hasField does not count the fields of embedded structs, so a type that embeds
// a client is not taken for one.
func hasField(t types.Type, name string) bool {
	obj, index, _ := types.LookupFieldOrMethod(t, true, nil, name)
	_, ok := obj.(*types.Var)
	return ok && len(index) == 1
}

// carriesGuard reports whether e is an http.Client or a RoundTripper that can be
// seen to send through the guard.
func (c *checker) carriesGuard(e ast.Expr) bool {
	return c.isGuardTransport(e) || c.once(e, func() bool {
		if sel, _, ok := clientField(c.TypesInfo, e); ok {
			// A client from elsewhere is guarded, or is reported where it is built.
			_, bare := c.bare[sel]
			return !bare
		}
		if owner := transportOwner(c.TypesInfo, e); owner != nil {
			return c.carriesGuard(owner)
		}
		switch e := ast.Unparen(e).(type) {
		case *ast.Ident, *ast.SelectorExpr:
			return c.holdsGuard(c.objectOf(e), e.Pos())
		case *ast.UnaryExpr:
			return c.carriesGuard(e.X)
		case *ast.StarExpr:
			return c.carriesGuard(e.X)
		case *ast.CompositeLit:
			return slices.ContainsFunc(e.Elts, func(elt ast.Expr) bool { return c.carriesGuard(literalValue(elt)) })
		case *ast.CallExpr:
			if fn := c.callee(e); fn != nil && c.allCarryGuard(fn.results) {
				return true
			}
			// Middleware around the guard still sends through it.
			return c.factOf(c.objectOf(e)).Guarded || slices.ContainsFunc(e.Args, c.carriesGuard)
		}
		return false
	})
}

func (c *checker) isGuardTransport(e ast.Expr) bool {
	return typeName(c.TypesInfo.TypeOf(e)) == guardPath+".Transport"
}

// holdsGuard reports whether everything that v may hold at pos carries the guard.
func (c *checker) holdsGuard(v types.Object, pos token.Pos) bool {
	held := c.reaching(v, pos, true)
	return c.allCarryGuard(held) || len(held) == 0 && c.factOf(v).Guarded
}

func (c *checker) allCarryGuard(exprs []ast.Expr) bool {
	return len(exprs) > 0 && every(exprs, c.carriesGuard)
}

// guardsArgument reports whether call is to a guard constructor, or to another
// package's function that passes its i'th argument to one.
func (c *checker) guardsArgument(call *ast.CallExpr, i int) bool {
	constructor := slices.Contains(guardConstructors, calleeName(c.TypesInfo, call)) || c.wrapsResult(call.Fun)
	return i == 0 && constructor || slices.Contains(c.factOf(c.objectOf(call)).Guards, i)
}

// wrapsResult reports whether e is certainly a function from WrapAPIResult.
func (c *checker) wrapsResult(e ast.Expr) bool {
	if call, ok := ast.Unparen(e).(*ast.CallExpr); ok {
		return calleeName(c.TypesInfo, call) == wrapResult
	}
	held := c.reaching(c.objectOf(e), e.Pos(), true)
	return len(held) > 0 && c.once(e, func() bool { return every(held, c.wrapsResult) })
}
