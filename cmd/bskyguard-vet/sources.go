package main

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"
)

// sources answers where a value comes from and where it is used, within one package.
type sources struct {
	values map[types.Object][]source // what a variable, field or parameter is given
	funcs  map[types.Object]*function
	calls  []*ast.CallExpr

	uses             map[types.Object][]inspector.Cursor // the expressions that name a variable, field or function
	interfaceMethods map[string]bool                     // the names of methods that are used through an interface
}

// A source is an expression that is stored in a variable. What is stored in an
// http.Client's Transport or a URL's Path counts as stored in the whole.
type source struct {
	expr       ast.Expr
	argument   bool      // it is passed by a caller
	transport  bool      // it is stored in a Transport
	hidesUntil token.Pos // the end of the block in which it hides earlier sources, if any
}

// A function is a declared function, or a literal kept in a variable.
type function struct {
	cur     inspector.Cursor
	sig     *types.Signature
	results []ast.Expr // the first result of each return statement
}

func (c *checker) findSources() {
	c.values, c.funcs = map[types.Object][]source{}, map[types.Object]*function{}
	c.uses, c.interfaceMethods = map[types.Object][]inspector.Cursor{}, map[string]bool{}
	for _, file := range c.files {
		for cur := range file.Preorder((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
			c.addFunction(cur)
		}
	}
	for _, file := range c.files {
		for cur := range file.Preorder() {
			c.addValues(cur)
		}
	}
}

func (c *checker) addFunction(cur inspector.Cursor) {
	var obj types.Object
	fn := &function{cur: cur}
	if decl, ok := cur.Node().(*ast.FuncDecl); ok && decl.Body != nil {
		obj = c.TypesInfo.Defs[decl.Name]
		fn.sig = obj.Type().(*types.Signature)
	} else if name, ok := assignedTo(cur).(*ast.Ident); ok {
		obj, fn.sig = c.TypesInfo.ObjectOf(name), c.TypesInfo.TypeOf(cur.Node().(ast.Expr)).(*types.Signature)
	}
	if obj == nil {
		return
	}
	for r := range cur.Preorder((*ast.ReturnStmt)(nil)) {
		results := r.Node().(*ast.ReturnStmt).Results
		if in, _ := enclosingFunc(r); in == cur && len(results) > 0 && !c.TypesInfo.Types[results[0]].IsNil() {
			fn.results = append(fn.results, results[0])
		}
	}
	c.funcs[obj] = fn
}

func (c *checker) addValues(cur inspector.Cursor) {
	add := func(v *types.Var, src source) {
		if v != nil {
			c.values[v.Origin()] = append(c.values[v.Origin()], src)
		}
	}
	switch n := cur.Node().(type) {
	case *ast.Ident:
		c.addUse(cur, c.objectOf(n))
	case *ast.AssignStmt:
		for i, rhs := range n.Rhs {
			client, url := transportOwner(c.TypesInfo, n.Lhs[i]), fieldOwner(c.TypesInfo, n.Lhs[i], "net/url.URL", "Path")
			src := source{expr: rhs, transport: client != nil}
			if n.Tok != token.ADD_ASSIGN {
				src.hidesUntil = cur.Parent().Node().End()
			}
			add(variable(c.TypesInfo, cmp.Or(client, url, n.Lhs[i])), src)
		}
	case *ast.ValueSpec:
		for i, value := range n.Values {
			add(variable(c.TypesInfo, n.Names[i]), source{expr: value})
		}
	case *ast.CompositeLit:
		for i, elt := range n.Elts {
			add(literalField(c.TypesInfo, n, i), source{expr: literalValue(elt)})
		}
	case *ast.CallExpr:
		c.calls = append(c.calls, n)
		if fn := c.callee(n); fn != nil {
			for i, arg := range n.Args {
				add(parameter(fn.sig, i), source{expr: arg, argument: true})
			}
		}
	}
}

func (c *checker) addUse(cur inspector.Cursor, obj types.Object) {
	if cur.ParentEdgeKind() == edge.SelectorExpr_Sel {
		cur = cur.Parent()
	}
	if obj != nil {
		c.uses[obj] = append(c.uses[obj], cur)
	}
	if fn, ok := obj.(*types.Func); ok && fn.Signature().Recv() != nil && types.IsInterface(fn.Signature().Recv().Type()) {
		c.interfaceMethods[fn.Name()] = true
	}
}

// objectOf returns the variable, field or function that e uses or calls, or nil.
func (c *checker) objectOf(e ast.Expr) types.Object {
	switch e := ast.Unparen(e).(type) {
	case *ast.CallExpr:
		return typeutil.Callee(c.TypesInfo, e)
	case *ast.SelectorExpr:
		return c.objectOf(e.Sel)
	case *ast.Ident:
		switch obj := c.TypesInfo.Uses[e].(type) {
		case *types.Var:
			return obj.Origin()
		case *types.Func:
			return obj.Origin()
		}
	}
	return nil
}

// callee returns the function called, if this package has its body.
func (c *checker) callee(call *ast.CallExpr) *function { return c.funcs[c.objectOf(call)] }

// reaching returns what the variable obj may hold at pos, and with askCallers what a
// parameter is passed. Order is known only for a local variable. A field or package
// variable may hold any of its sources, though a Transport outranks the rest.
func (c *checker) reaching(obj types.Object, pos token.Pos, askCallers bool) []ast.Expr {
	v, ok := obj.(*types.Var)
	if !ok {
		return nil
	}
	var passed, assigned, transports []ast.Expr
	for _, src := range c.values[v.Origin()] {
		switch local := isLocal(v); {
		case src.argument:
			passed = append(passed, src.expr)
		case !local && src.transport:
			transports = append(transports, src.expr)
		case local && src.expr.End() > pos:
		case local && pos < src.hidesUntil:
			assigned, askCallers = []ast.Expr{src.expr}, false
		default:
			assigned = append(assigned, src.expr)
		}
	}
	if transports != nil {
		return transports
	}
	if askCallers {
		return append(passed, assigned...)
	}
	return assigned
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
