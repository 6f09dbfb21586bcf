package unguarded

import (
	"go/ast"
	"maps"
	"slices"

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
