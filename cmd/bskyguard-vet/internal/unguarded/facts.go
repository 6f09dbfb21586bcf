package unguarded

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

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
