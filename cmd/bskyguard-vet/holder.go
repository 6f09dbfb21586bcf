package main

import (
	"go/ast"
	"go/types"
	"strings"
)

// A path leads from a value to a client inside it. Each step is a field name
// or "[]", and ends in a dot. The empty path is the client itself. Taking an
// address and following a pointer are not steps.
type path = string

const (
	element path = "[]."

	// maxSteps keeps a loop that builds a linked list from growing a path forever.
	maxSteps = 8
)

// A holder is a place that holds a client: b.clients[i] is {b, "clients.[]."}.
type holder struct {
	root *types.Var
	path path
}

// holderOf returns the place that e names.
func holderOf(info *types.Info, e ast.Expr) (holder, bool) {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		v, ok := info.ObjectOf(e).(*types.Var)
		return holder{root: v}, ok
	case *ast.StarExpr:
		return holderOf(info, e.X)
	case *ast.IndexExpr:
		h, ok := holderOf(info, e.X)
		h.path += element
		return h, ok
	case *ast.SelectorExpr:
		s := info.Selections[e]
		if s == nil {
			return holderOf(info, e.Sel) // another package's variable
		}
		h, ok := holderOf(info, e.X)
		fields, _ := selectedFields(s)
		h.path += fields
		return h, ok
	}
	return holder{}, false
}

// overwrites reports whether assigning to h certainly replaces other.
func (h holder) overwrites(other holder) bool {
	return h.root == other.root && strings.HasPrefix(other.path, h.path) && !strings.Contains(h.path, element)
}

// selectedFields returns the fields that s steps through, embedded ones
// included, and the type that has the last of them.
func selectedFields(s *types.Selection) (fields path, owner types.Type) {
	index := s.Index()
	if s.Kind() != types.FieldVal {
		index = index[:len(index)-1]
	}
	t := s.Recv()
	for _, i := range index {
		st, ok := deref(t).Underlying().(*types.Struct)
		if !ok {
			break
		}
		fields += st.Field(i).Name() + "."
		owner, t = t, st.Field(i).Type()
	}
	return fields, owner
}

// literalField returns the field that the i'th element of lit sets, or nil if
// lit is not a struct.
func literalField(info *types.Info, lit *ast.CompositeLit, i int) *types.Var {
	st, ok := deref(info.TypeOf(lit)).Underlying().(*types.Struct)
	if !ok {
		return nil
	}
	if kv, ok := lit.Elts[i].(*ast.KeyValueExpr); ok {
		return variable(info, kv.Key)
	}
	return st.Field(i)
}

// literalValue returns an element of a composite literal without its key.
func literalValue(elt ast.Expr) ast.Expr {
	if kv, ok := elt.(*ast.KeyValueExpr); ok {
		return kv.Value
	}
	return elt
}
