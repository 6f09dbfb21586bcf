package unguarded

import (
	"go/ast"
	"go/token"
	"go/types"
	"iter"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"
)

// sources answers where a value comes from and where it is used, within one package.
type sources struct {
	info       *types.Info
	files      []inspector.Cursor
	values     map[*types.Var][]source // what a variable, field or parameter is given
	transports map[*types.Var][]source // what its Transport field is given
	paths      map[*types.Var][]source // what its Path field is given, if it is a url.URL
	funcs      map[types.Object]*function

	uses             map[types.Object][]inspector.Cursor // the expressions that name a variable, field or function
	interfaceMethods map[string]bool                     // the names of methods that are used through an interface
}

// A source is an expression that is stored in a variable.
type source struct {
	expr     ast.Expr
	argument bool     // it is passed by a caller
	replaces ast.Node // the block in whose remainder it hides earlier sources, if any
}

func (src source) hidesAt(pos token.Pos) bool {
	return src.replaces != nil && pos < src.replaces.End()
}

// A function is a declared function, or a literal kept in a variable.
type function struct {
	cur     inspector.Cursor
	sig     *types.Signature
	results []ast.Expr // the first result of each return statement
}

func findSources(info *types.Info, files []inspector.Cursor) *sources {
	s := &sources{
		info:       info,
		files:      files,
		values:     map[*types.Var][]source{},
		transports: map[*types.Var][]source{},
		paths:      map[*types.Var][]source{},
		funcs:      map[types.Object]*function{},

		uses:             map[types.Object][]inspector.Cursor{},
		interfaceMethods: map[string]bool{},
	}
	for cur := range s.nodes((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		s.addFunction(cur)
	}
	for cur := range s.nodes() {
		s.addValues(cur)
	}
	return s
}

// nodes yields the package's nodes of some types, or of any, in source order.
func (s *sources) nodes(types ...ast.Node) iter.Seq[inspector.Cursor] {
	return func(yield func(inspector.Cursor) bool) {
		for _, file := range s.files {
			for cur := range file.Preorder(types...) {
				if !yield(cur) {
					return
				}
			}
		}
	}
}

func (s *sources) addFunction(cur inspector.Cursor) {
	var obj types.Object
	if decl, ok := cur.Node().(*ast.FuncDecl); ok && decl.Body != nil {
		obj = s.info.Defs[decl.Name]
	} else if name, ok := assignedTo(cur).(*ast.Ident); ok {
		obj = s.info.ObjectOf(name)
	}
	if obj == nil {
		return
	}
	fn := &function{cur: cur, sig: signature(s.info, cur)}
	for r := range cur.Preorder((*ast.ReturnStmt)(nil)) {
		results := r.Node().(*ast.ReturnStmt).Results
		if in, _ := enclosingFunc(r); in == cur && len(results) > 0 && !s.info.Types[results[0]].IsNil() {
			fn.results = append(fn.results, results[0])
		}
	}
	s.funcs[obj] = fn
}

func (s *sources) addValues(cur inspector.Cursor) {
	add := func(to map[*types.Var][]source, v *types.Var, src source) {
		if v != nil {
			to[v.Origin()] = append(to[v.Origin()], src)
		}
	}
	switch n := cur.Node().(type) {
	case *ast.Ident:
		s.addUse(cur, s.info.Uses[n])
	case *ast.AssignStmt:
		for i, rhs := range n.Rhs {
			src := source{expr: rhs}
			if n.Tok != token.ADD_ASSIGN {
				src.replaces = cur.Parent().Node()
			}
			if owner, ok := transportOwner(s.info, n.Lhs[i]); ok {
				add(s.transports, variable(s.info, owner), src)
			} else if owner, ok := fieldOwner(s.info, n.Lhs[i], "net/url.URL", "Path"); ok {
				add(s.paths, variable(s.info, owner), src)
			} else {
				add(s.values, variable(s.info, n.Lhs[i]), src)
			}
		}
	case *ast.ValueSpec:
		for i, value := range n.Values {
			add(s.values, variable(s.info, n.Names[i]), source{expr: value})
		}
	case *ast.CompositeLit:
		for i, elt := range n.Elts {
			add(s.values, literalField(s.info, n, i), source{expr: literalValue(elt)})
		}
	case *ast.CallExpr:
		if fn := s.callee(n); fn != nil {
			for i, arg := range n.Args {
				add(s.values, parameter(fn.sig, i), source{expr: arg, argument: true})
			}
		}
	}
}

func (s *sources) addUse(cur inspector.Cursor, obj types.Object) {
	if cur.ParentEdgeKind() == edge.SelectorExpr_Sel {
		cur = cur.Parent()
	}
	switch obj := obj.(type) {
	case *types.Var:
		s.uses[obj.Origin()] = append(s.uses[obj.Origin()], cur)
	case *types.Func:
		s.uses[obj.Origin()] = append(s.uses[obj.Origin()], cur)
		if recv := obj.Signature().Recv(); recv != nil && types.IsInterface(recv.Type()) {
			s.interfaceMethods[obj.Name()] = true
		}
	}
}

// callee returns the function called, if this package has its body.
func (s *sources) callee(call *ast.CallExpr) *function {
	return s.funcs[typeutil.Callee(s.info, call)]
}

// reaching returns the sources that v may hold at pos. Order is known only for
// local variables; a field or package variable may hold any of its sources.
func reaching(all map[*types.Var][]source, v *types.Var, pos token.Pos) []source {
	if v == nil {
		return nil
	}
	if !isLocal(v) {
		return all[v.Origin()]
	}
	var passed, assigned []source
	replaced := false
	for _, src := range all[v.Origin()] {
		switch {
		case src.argument:
			passed = append(passed, src)
		case src.expr.End() > pos:
		case src.hidesAt(pos):
			assigned, replaced = []source{src}, true
		default:
			assigned = append(assigned, src)
		}
	}
	if replaced {
		return assigned
	}
	return append(passed, assigned...)
}

func isLocal(v *types.Var) bool {
	return !v.IsField() && v.Kind() != types.PackageVar
}

// variable returns the variable or field that e names, or nil.
func variable(info *types.Info, e ast.Expr) *types.Var {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		v, _ := info.ObjectOf(e).(*types.Var)
		return v
	case *ast.SelectorExpr:
		return variable(info, e.Sel)
	}
	return nil
}

// parameter returns the parameter that takes the i'th argument, or nil.
func parameter(sig *types.Signature, i int) *types.Var {
	if sig.Variadic() {
		i = min(i, sig.Params().Len()-1)
	}
	if i >= sig.Params().Len() {
		return nil
	}
	return sig.Params().At(i)
}

// assignedTo returns the left-hand side that receives the (first) value of the
// expression at cur, or nil.
func assignedTo(cur inspector.Cursor) ast.Expr {
	switch kind, i := cur.ParentEdge(); kind {
	case edge.AssignStmt_Rhs:
		return cur.Parent().Node().(*ast.AssignStmt).Lhs[i]
	case edge.ValueSpec_Values:
		return cur.Parent().Node().(*ast.ValueSpec).Names[i]
	}
	return nil
}

// enclosingFunc returns the innermost function declaration or literal around cur.
func enclosingFunc(cur inspector.Cursor) (inspector.Cursor, bool) {
	for fn := range cur.Parent().Enclosing((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		return fn, true
	}
	return inspector.Cursor{}, false
}

func signature(info *types.Info, fn inspector.Cursor) *types.Signature {
	if decl, ok := fn.Node().(*ast.FuncDecl); ok {
		return info.Defs[decl.Name].Type().(*types.Signature)
	}
	return info.TypeOf(fn.Node().(*ast.FuncLit)).(*types.Signature)
}
