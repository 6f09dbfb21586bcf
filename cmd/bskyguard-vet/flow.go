package main

import (
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/cfg"
)

// A fate is what becomes of a client from the point where it has no guard.
type fate struct {
	guarded  bool     // some path hands it to the guard
	written  ast.Node // a write that some path reaches first
	returned ast.Node // a return that some path reaches first
	result   path     // where that return's value holds it

	shared      bool                // it is stored or passed on while it has no guard
	copyGuarded bool                // a copy of it is guarded
	copies      []inspector.Cursor  // copies that are not
	fields      []*ast.SelectorExpr // uses of its Client field while it has no guard
}

// reachesGuard also accepts a client that serves only as the template for a
// guarded copy.
func (f *fate) reachesGuard() bool {
	return f.guarded || f.copyGuarded && !f.shared
}

// inTime reports whether no path writes with the client or returns it before it is guarded.
func (f *fate) inTime() bool { return f.written == nil && f.returned == nil }

type holders map[holder]bool

// A flow follows one client along the control flow of a function, each path
// as far as the guard.
type flow struct {
	*checker
	fate
	origin inspector.Cursor
	fn     inspector.Cursor
	seen   map[*cfg.Block]holders
	atExit holders
}

func (c *checker) newFlow(origin inspector.Cursor) *flow {
	return &flow{checker: c, origin: origin, seen: map[*cfg.Block]holders{}, atExit: holders{}}
}

// followValue follows the client that the expression at cur yields.
func (c *checker) followValue(cur inspector.Cursor) *fate {
	f := c.newFlow(cur)
	f.fn, _ = enclosingFunc(cur)
	if held := (holders{}); !f.use(cur, "", held) {
		f.after(cur, held)
	}
	return &f.fate
}

// followHolder follows the client that h holds after the statement at cur.
func (c *checker) followHolder(cur inspector.Cursor, h holder) *fate {
	f := c.newFlow(cur)
	f.after(cur, holders{h: true})
	return &f.fate
}

// followParam follows the client that fn is given in the parameter h.root.
func (c *checker) followParam(fn *function, h holder) *fate {
	if known, ok := c.helpers[h]; ok {
		return known
	}
	f := c.newFlow(fn.cur)
	f.fn = fn.cur
	c.helpers[h] = &f.fate
	if blocks := f.blocks(); len(blocks) > 0 {
		f.walk(blocks[0], 0, holders{h: true})
	}
	return &f.fate
}

// after follows held from the end of the statement that contains cur.
func (f *flow) after(cur inspector.Cursor, held holders) {
	fn, ok := enclosingFunc(cur)
	if f.fn = fn; !ok {
		f.anywhere(held)
		return
	}
	for _, b := range f.blocks() {
		if i := slices.IndexFunc(b.Nodes, func(n ast.Node) bool {
			return n.Pos() <= cur.Node().Pos() && cur.Node().End() <= n.End()
		}); i >= 0 {
			f.walk(b, i+1, held)
			break
		}
	}
	// A literal that is called on the spot, or given to once.Do or a retry loop,
	// has run by the time the function around it goes on.
	if kind := fn.ParentEdgeKind(); !f.guarded && (kind == edge.CallExpr_Fun || kind == edge.CallExpr_Args) {
		f.after(fn, maps.Clone(f.atExit))
	}
}

// anywhere follows a package variable, which any function may guard.
func (f *flow) anywhere(held holders) {
	for _, file := range f.files {
		if f.scan(file, held, held) {
			f.fate = fate{guarded: true}
			return
		}
	}
}

func (f *flow) blocks() []*cfg.Block {
	var g *cfg.CFG
	switch fn := f.fn.Node().(type) {
	case *ast.FuncDecl:
		g = f.cfgs.FuncDecl(fn)
	case *ast.FuncLit:
		g = f.cfgs.FuncLit(fn)
	}
	if g == nil {
		return nil
	}
	return g.Blocks
}

// walk follows held from the i'th node of b.
func (f *flow) walk(b *cfg.Block, i int, held holders) {
	if len(held) == 0 {
		return
	}
	for _, n := range b.Nodes[i:] {
		cur, ok := f.fn.FindNode(n)
		if !ok {
			continue // an implicit return
		}
		gained := holders{}
		if f.scan(cur, held, gained) {
			return
		}
		f.dropOverwritten(n, held)
		maps.Copy(held, gained)
	}
	if len(b.Succs) == 0 {
		maps.Copy(f.atExit, held)
	}
	for _, next := range b.Succs {
		if f.seen[next] == nil {
			f.seen[next] = holders{}
		}
		before := len(f.seen[next])
		if maps.Copy(f.seen[next], held); len(f.seen[next]) > before {
			f.walk(next, 0, maps.Clone(held))
		}
	}
}

// scan looks at every mention of a holder under cur, and reports whether one
// guards the client. It adds new holders to gained.
func (f *flow) scan(cur inspector.Cursor, held, gained holders) bool {
	for id := range cur.Preorder((*ast.Ident)(nil)) {
		obj := f.TypesInfo.Uses[id.Node().(*ast.Ident)]
		if id.ParentEdgeKind() == edge.SelectorExpr_Sel {
			id = id.Parent() // another package's variable, if it is a holder
		}
		var paths []path
		for h := range held {
			if h.root == obj {
				paths = append(paths, h.path)
			}
		}
		slices.Sort(paths)
		for _, p := range paths {
			if f.use(id, p, gained) {
				return true
			}
		}
	}
	return false
}

func (f *flow) dropOverwritten(n ast.Node, held holders) {
	assign, ok := n.(*ast.AssignStmt)
	if !ok {
		return
	}
	for _, lhs := range assign.Lhs {
		if h, ok := holderOf(f.TypesInfo, lhs); ok {
			maps.DeleteFunc(held, func(other holder, _ bool) bool { return h.overwrites(other) })
		}
	}
}

// use takes an expression that holds the client at p, and works outwards to
// see what is done with it. It reports whether that guards the client, and adds
// to gained the places where it is stored.
func (f *flow) use(cur inspector.Cursor, p path, gained holders) bool {
	if strings.Count(p, ".") > maxSteps {
		return false
	}
	parent := cur.Parent()
	switch kind, i := cur.ParentEdge(); kind {
	case edge.ParenExpr_X, edge.UnaryExpr_X, edge.StarExpr_X, edge.TypeAssertExpr_X:
		return f.use(parent, p, gained)
	case edge.IndexExpr_X:
		rest, ok := strings.CutPrefix(p, element)
		return ok && f.use(parent, rest, gained)
	case edge.SelectorExpr_X:
		return f.useSelector(parent, p, gained)
	case edge.KeyValueExpr_Value:
		return !f.copied(cur, p) && f.useInLiteral(parent, p, gained)
	case edge.CompositeLit_Elts:
		return !f.copied(cur, p) && f.useInLiteral(cur, p, gained)
	case edge.CallExpr_Args:
		f.shared = true
		return f.useInCall(parent, i, cur, p, gained)
	case edge.RangeStmt_X:
		return f.useInRange(cur, p, gained)
	case edge.AssignStmt_Rhs, edge.ValueSpec_Values:
		if h, ok := holderOf(f.TypesInfo, assignedTo(cur)); ok && !f.copied(cur, p) {
			gained[holder{h.root, h.path + p}] = true
			f.shared = f.shared || !cur.Contains(f.origin) || h.path != ""
		}
	case edge.ReturnStmt_Results:
		if ret := parent.Node().(*ast.ReturnStmt); f.runsHere(cur) && !f.returnsError(ret) {
			f.returned, f.result = ret, p
		}
	}
	return false
}

func (f *flow) useSelector(cur inspector.Cursor, p path, gained holders) bool {
	sel := cur.Node().(*ast.SelectorExpr)
	s := f.TypesInfo.Selections[sel]
	if s == nil {
		return false
	}
	fields, _ := selectedFields(s)
	if fields == p+"Client." {
		f.fields = append(f.fields, sel)
		given := f.givenGuard(cur)
		f.guarded = f.guarded || given
		return given
	}
	rest, ok := strings.CutPrefix(p, fields)
	switch {
	case !ok:
		return false
	case s.Kind() == types.FieldVal:
		return f.use(cur, rest, gained)
	case cur.ParentEdgeKind() == edge.CallExpr_Fun:
		return f.useInCall(cur.Parent(), receiver, cur.ChildAt(edge.SelectorExpr_X, -1), rest, gained)
	}
	return false
}

// givenGuard reports whether the Client field at cur, or its Transport, is
// being assigned a guarded value.
func (f *flow) givenGuard(cur inspector.Cursor) bool {
	if e, ok := cur.Parent().Node().(ast.Expr); ok && transportOwner(f.TypesInfo, e) != nil {
		cur = cur.Parent()
	}
	kind, i := cur.ParentEdge()
	if kind != edge.AssignStmt_Lhs {
		return false
	}
	rhs := cur.Parent().Node().(*ast.AssignStmt).Rhs
	if i >= len(rhs) {
		return false
	}
	// Wrapping the client's own transport adds a guard only if the wrapper is one.
	ownTransport := false
	for other := range cur.Parent().ChildAt(edge.AssignStmt_Rhs, i).Preorder((*ast.SelectorExpr)(nil)) {
		ownTransport = ownTransport || types.ExprString(other.Node().(ast.Expr)) == types.ExprString(cur.Node().(ast.Expr))
	}
	return f.isGuardTransport(rhs[i]) || !ownTransport && f.carriesGuard(rhs[i])
}

func (f *flow) useInLiteral(elt inspector.Cursor, p path, gained holders) bool {
	step := element
	if field := literalField(f.TypesInfo, elt.Parent().Node().(*ast.CompositeLit), elt.ParentEdgeIndex()); field != nil {
		step = field.Name() + "."
	}
	return f.use(elt.Parent(), step+p, gained)
}

// receiver stands for a method's receiver among the indexes of its arguments.
const receiver = -1

func (f *flow) useInCall(cur inspector.Cursor, i int, arg inspector.Cursor, p path, gained holders) bool {
	call := cur.Node().(*ast.CallExpr)
	switch name := calleeName(f.TypesInfo, call); {
	case p == "" && f.guardsArgument(call, i):
		f.guarded = true
		return true
	case name == withService:
		f.followCopy(cur)
		return false
	case name == "append" && i > 0 && !call.Ellipsis.IsValid():
		return f.use(cur, element+p, gained)
	case isWrite(f.TypesInfo, call):
		f.noteWrite(cur)
		return false
	}
	if fn := f.callee(call); fn != nil {
		param := fn.sig.Recv()
		if i != receiver {
			param = parameter(fn.sig, i)
			if fn.sig.Variadic() && i >= fn.sig.Params().Len()-1 && !call.Ellipsis.IsValid() {
				p = element + p
			}
		}
		inner := f.followParam(fn, holder{param, p})
		if inner.written != nil {
			f.noteWrite(cur)
		}
		if inner.guarded && inner.returned == nil {
			f.guarded = true
			return true
		}
		if inner.returned != nil {
			return f.use(cur, inner.result, gained)
		}
	}
	// A function that returns the type it takes is presumed to hand it back.
	same := types.Identical(firstResult(f.TypesInfo.TypeOf(call)), f.TypesInfo.TypeOf(arg.Node().(ast.Expr)))
	return same && f.use(cur, p, gained)
}

// useInRange looks at the loop's body at once: the client is an element of x,
// so the path on which the loop does not run is never taken.
func (f *flow) useInRange(x inspector.Cursor, p path, gained holders) bool {
	rest, ok := strings.CutPrefix(p, element)
	if !ok {
		return false
	}
	held := holders{}
	if h, ok := holderOf(f.TypesInfo, x.Node().(ast.Expr)); ok {
		held[holder{h.root, h.path + p}] = true
	}
	if v := variable(f.TypesInfo, x.Parent().Node().(*ast.RangeStmt).Value); v != nil {
		held[holder{v, rest}] = true
	}
	defer maps.Copy(gained, held)
	return f.scan(x.Parent().ChildAt(edge.RangeStmt_Body, -1), held, held)
}

// copied reports whether storing the expression at cur makes a second client,
// and if so follows that one.
func (f *flow) copied(cur inspector.Cursor, p path) bool {
	t := firstResult(f.TypesInfo.TypeOf(cur.Node().(ast.Expr)))
	if _, ok := kindOf(t); !ok || p != "" || isPointer(t) || cur.Contains(f.origin) {
		return false
	}
	f.followCopy(cur)
	return true
}

func (f *flow) followCopy(cur inspector.Cursor) {
	guarded := f.once(cur.Node(), func() bool {
		copied := f.followValue(cur)
		return copied.reachesGuard() && copied.inTime()
	})
	if guarded {
		f.copyGuarded = true
	} else if !slices.Contains(f.copies, cur) {
		f.copies = append(f.copies, cur)
	}
}

func (f *flow) noteWrite(call inspector.Cursor) {
	if f.written == nil && f.runsHere(call) {
		f.written = call.Node()
	}
}

// runsHere reports whether cur runs where it is written, and not later as part
// of a closure or a deferred call.
func (f *flow) runsHere(cur inspector.Cursor) bool {
	fn, _ := enclosingFunc(cur)
	return fn == f.fn && cur.ParentEdgeKind() != edge.DeferStmt_Call
}

// returnsError reports whether ret may be giving up, in which case the caller
// is not expected to use the client.
func (f *flow) returnsError(ret *ast.ReturnStmt) bool {
	last := f.TypesInfo.TypeOf(ret.Results[len(ret.Results)-1])
	return types.Identical(last, types.Universe.Lookup("error").Type())
}
