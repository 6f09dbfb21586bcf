package unguarded

import (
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
