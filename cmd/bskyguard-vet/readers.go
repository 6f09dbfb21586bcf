package main

import (
	"go/ast"
	"go/types"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// A reader proves that a client only logs in or reads. It ignores control flow:
// once the client is stored in a variable or a field, every use of that in the
// package counts. Any use that it does not understand ends the proof.
type reader struct {
	*checker
	followed map[types.Object]bool
	requests bool                // the client was seen to log in or read
	setup    []*ast.SelectorExpr // where its Client field is assigned or adjusted
}

func (c *checker) newReader() *reader {
	return &reader{checker: c, followed: map[types.Object]bool{}}
}

// onlyReads reports whether the client that is built or declared at cur only
// logs in or reads. One that is never seen to make a request does not count,
// since its purpose is not known.
func (c *checker) onlyReads(cur inspector.Cursor) bool {
	r := c.newReader()
	var harmless bool
	switch n := cur.Node().(type) {
	case *ast.Ident:
		harmless = r.stored(variable(c.TypesInfo, n))
	case *ast.CallExpr:
		r.requests = strings.HasPrefix(calleeName(c.TypesInfo, n), atclientPath+".Login")
		harmless = r.value(cur)
	default:
		harmless = r.value(cur)
	}
	if !harmless || !r.requests {
		return false
	}
	for _, sel := range r.setup {
		c.bare[sel] = true // There is no guard for the assignment to remove.
	}
	return true
}

// value reports whether what is done with the client at cur is harmless.
func (r *reader) value(cur inspector.Cursor) bool {
	parent := cur.Parent()
	switch kind, i := cur.ParentEdge(); kind {
	case edge.ParenExpr_X, edge.UnaryExpr_X, edge.StarExpr_X:
		return r.value(parent)
	case edge.AssignStmt_Lhs, edge.BinaryExpr_X, edge.BinaryExpr_Y:
		return true
	case edge.AssignStmt_Rhs, edge.ValueSpec_Values:
		return r.stored(variable(r.TypesInfo, assignedTo(cur)))
	case edge.KeyValueExpr_Value:
		return r.stored(literalField(r.TypesInfo, parent.Parent().Node().(*ast.CompositeLit), parent.ParentEdgeIndex()))
	case edge.CompositeLit_Elts:
		return r.stored(literalField(r.TypesInfo, parent.Node().(*ast.CompositeLit), i))
	case edge.SelectorExpr_X:
		return r.selected(parent)
	case edge.CallExpr_Args:
		return r.passed(parent.Node().(*ast.CallExpr), i)
	case edge.ReturnStmt_Results:
		return i == 0 && r.returned(cur)
	}
	return false
}

// stored follows the client into v. An embedded field and a named result are
// used without being named, so their uses cannot be listed.
func (r *reader) stored(v *types.Var) bool {
	if v == nil || v.Name() == "_" || v.Embedded() || v.Kind() == types.ResultVar || !isLocal(v) && !r.private(v) {
		return false
	}
	return r.everyUse(v.Origin(), func(use inspector.Cursor) bool {
		return v.IsField() && use.ParentEdgeKind() == edge.KeyValueExpr_Key || r.value(use)
	})
}

// returned follows the client to the callers of the function around cur. They
// must all be in sight, and with none the client's purpose is not known.
func (r *reader) returned(cur inspector.Cursor) bool {
	in, _ := enclosingFunc(cur)
	decl, ok := in.Node().(*ast.FuncDecl)
	if !ok {
		return false
	}
	fn := r.TypesInfo.Defs[decl.Name]
	if !r.private(fn) || len(r.uses[fn]) == 0 || decl.Recv != nil && (fn.Exported() || r.interfaceMethods[fn.Name()]) {
		return false
	}
	return r.everyUse(fn, func(use inspector.Cursor) bool {
		return use.ParentEdgeKind() == edge.CallExpr_Fun && r.value(use.Parent())
	})
}

func (r *reader) passed(call *ast.CallExpr, i int) bool {
	callee, ok := r.objectOf(call).(*types.Func)
	// A method expression takes its receiver as an argument.
	if !ok || r.TypesInfo.Types[receiverOf(call)].IsType() {
		return false
	}
	if fn := r.callee(call); fn != nil {
		inSlice := fn.sig.Variadic() && i >= fn.sig.Params().Len()-1
		return !inSlice && r.stored(parameter(fn.sig, i))
	}
	reads := slices.Contains(r.factOf(callee).Reads, i)
	r.requests = r.requests || reads
	return reads
}

// selected looks at a field or a method of the client.
func (r *reader) selected(cur inspector.Cursor) bool {
	sel := cur.Node().(*ast.SelectorExpr)
	if s := r.TypesInfo.Selections[sel]; s != nil && s.Kind() == types.FieldVal {
		if sel.Sel.Name != "Client" {
			return true
		}
		// Anything can be sent through the http.Client, so it may only be set up.
		r.setup = append(r.setup, sel)
		if cur.ParentEdgeKind() == edge.SelectorExpr_X {
			cur = cur.Parent()
		}
		return cur.ParentEdgeKind() == edge.AssignStmt_Lhs
	}
	if cur.ParentEdgeKind() != edge.CallExpr_Fun {
		return false
	}
	call, reads := cur.Parent().Node().(*ast.CallExpr), false
	switch sel.Sel.Name {
	case "WithService":
		return r.value(cur.Parent())
	case "SetLabelers":
		return true
	case "Get":
		reads = true
	case "Post": // (ctx, endpoint, body, out)
		reads = len(call.Args) > 1 && r.isLogin(call.Args[1])
	case "Do", "LexDo": // (ctx, method, encoding, endpoint, params, body, out)
		reads = len(call.Args) > 3 && (r.isQuery(call.Args[1]) || r.isLogin(call.Args[3]))
	}
	r.requests = r.requests || reads
	return reads
}

// isQuery reports whether method is GET, or indigo's name for that.
func (r *reader) isQuery(method ast.Expr) bool {
	if sel, ok := ast.Unparen(method).(*ast.SelectorExpr); ok && sel.Sel.Name == "Query" {
		pkg := r.TypesInfo.Uses[sel.Sel].Pkg()
		return pkg != nil && strings.HasPrefix(pkg.Path(), indigoPath+"/")
	}
	s, _ := stringConstant(r.TypesInfo, method)
	return s == http.MethodGet
}

func (r *reader) isLogin(endpoint ast.Expr) bool {
	s, _ := stringConstant(r.TypesInfo, endpoint)
	return slices.Contains(loginEndpoints, s)
}

// private reports whether only this package can name obj.
func (r *reader) private(obj types.Object) bool {
	return obj.Pkg() == r.Pkg && (!obj.Exported() || r.Pkg.Name() == "main")
}

// everyUse reports whether harmless holds for each expression that names obj.
func (r *reader) everyUse(obj types.Object, harmless func(inspector.Cursor) bool) bool {
	if r.followed[obj] {
		return true
	}
	r.followed[obj] = true
	return every(r.uses[obj], harmless)
}
