package unguarded

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// carriesGuard reports whether e is an http.Client or a RoundTripper that can be
// seen to send through the guard.
func (c *checker) carriesGuard(e ast.Expr) bool {
	return c.isGuardTransport(e) || c.once(e, func() bool {
		if sel, _, ok := clientField(c.TypesInfo, e); ok {
			// A client from elsewhere is guarded, or is reported where it is built.
			_, bare := c.bare[sel]
			return !bare
		}
		if owner, ok := transportOwner(c.TypesInfo, e); ok {
			return c.carriesGuard(owner)
		}
		switch e := ast.Unparen(e).(type) {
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
			return c.importedGuard(typeutil.Callee(c.TypesInfo, e)) || slices.ContainsFunc(e.Args, c.carriesGuard)
		}
		v := variable(c.TypesInfo, e)
		return v != nil && c.holdsGuard(v, e.Pos())
	})
}

func (c *checker) isGuardTransport(e ast.Expr) bool {
	return typeName(c.TypesInfo.TypeOf(e)) == guardPath+".Transport"
}

// holdsGuard reports whether everything that v may hold at pos carries the guard.
func (c *checker) holdsGuard(v *types.Var, pos token.Pos) bool {
	srcs := reaching(c.transports, v, pos)
	// A Transport assigned on only some paths leaves the client's first one in play.
	if !slices.ContainsFunc(srcs, func(src source) bool { return !isLocal(v) || src.hidesAt(pos) }) {
		srcs = slices.Concat(srcs, reaching(c.values, v, pos))
	}
	if len(srcs) == 0 {
		return c.importedGuard(v)
	}
	return !slices.ContainsFunc(srcs, func(src source) bool { return !c.carriesGuard(src.expr) })
}

func (c *checker) allCarryGuard(exprs []ast.Expr) bool {
	return len(exprs) > 0 && !slices.ContainsFunc(exprs, func(e ast.Expr) bool { return !c.carriesGuard(e) })
}

// guardsParams marks a function that guards the clients it is given.
type guardsParams struct{ Indexes []int }

func (*guardsParams) AFact()           {}
func (f *guardsParams) String() string { return fmt.Sprint("guards ", f.Indexes) }

// guardedHTTP marks a function that returns, or a variable that holds, an
// http.Client or RoundTripper that carries the guard.
type guardedHTTP struct{}

func (*guardedHTTP) AFact()         {}
func (*guardedHTTP) String() string { return "guarded" }

// exportFacts tells the packages that import this one which of its names stand
// for the guard.
func (c *checker) exportFacts() {
	for obj, fn := range c.funcs {
		if _, ok := obj.(*types.Func); !ok || !obj.Exported() {
			continue
		}
		c.exportReadsParams(obj, fn)
		var guards guardsParams
		for i := range fn.sig.Params().Len() {
			param := fn.sig.Params().At(i)
			if _, ok := kindOf(param.Type()); !ok {
				continue
			}
			if f := c.followParam(fn, holder{root: param}); f.guarded && f.written == nil && f.returned == nil {
				guards.Indexes = append(guards.Indexes, i)
			}
		}
		if len(guards.Indexes) > 0 {
			c.ExportObjectFact(obj, &guards)
		}
		if sendsHTTP(firstResult(fn.sig.Results())) && c.allCarryGuard(fn.results) {
			c.ExportObjectFact(obj, new(guardedHTTP))
		}
	}
	for v := range c.values {
		if v.Pkg() == c.Pkg && v.Exported() && sendsHTTP(v.Type()) && c.holdsGuard(v, token.NoPos) {
			c.ExportObjectFact(v, new(guardedHTTP))
		}
	}
}

func sendsHTTP(t types.Type) bool {
	name := typeName(t)
	return name == "net/http.Client" || name == "net/http.RoundTripper"
}

// guardsArgument reports whether call is to a guard constructor, or to another
// package's function that passes its i'th argument to one.
func (c *checker) guardsArgument(call *ast.CallExpr, i int) bool {
	fn, ok := typeutil.Callee(c.TypesInfo, call).(*types.Func)
	if !ok {
		return i == 0 && c.wrapsResult(call.Fun)
	}
	var fact guardsParams
	return i == 0 && slices.Contains(guardConstructors, fn.FullName()) ||
		c.ImportObjectFact(fn, &fact) && slices.Contains(fact.Indexes, i)
}

// wrapsResult reports whether e is certainly a function from WrapAPIResult.
func (c *checker) wrapsResult(e ast.Expr) bool {
	if call, ok := ast.Unparen(e).(*ast.CallExpr); ok {
		return calleeName(c.TypesInfo, call) == wrapResult
	}
	return c.once(e, func() bool {
		srcs := reaching(c.values, variable(c.TypesInfo, e), e.Pos())
		return len(srcs) > 0 && !slices.ContainsFunc(srcs, func(src source) bool { return !c.wrapsResult(src.expr) })
	})
}

func (c *checker) importedGuard(obj types.Object) bool {
	return obj != nil && c.ImportObjectFact(obj, new(guardedHTTP))
}
