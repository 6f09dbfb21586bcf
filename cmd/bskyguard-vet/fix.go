package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"strconv"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// fixBuilt returns the fix, if there is one, for the client that the expression
// at cur yields.
func (c *checker) fixBuilt(cur inspector.Cursor, kind clientKind) []analysis.SuggestedFix {
	e := cur.Node().(ast.Expr)
	t := c.TypesInfo.TypeOf(e)
	// A literal can have pointer type: in []*T{{...}} its &T is implied.
	if _, lit := e.(*ast.CompositeLit); isPointer(t) && !lit {
		return c.fix(cur, e.Pos(), kind, func(wrap string) []analysis.TextEdit {
			return []analysis.TextEdit{insert(e.Pos(), wrap+"("), insert(e.End(), ")")}
		})
	}
	assign, ok := cur.Parent().Node().(*ast.AssignStmt)
	if !ok {
		return nil
	}
	stmt := cur.Parent()
	if _, fallible := t.(*types.Tuple); fallible {
		// The client is nil until its error has been checked.
		if stmt, ok = stmt.NextSibling(); !ok || !c.checksError(stmt.Node(), assign.Lhs[len(assign.Lhs)-1]) {
			return nil
		}
	}
	return c.wrapAfter(stmt, assignedTo(cur), kind)
}

// checksError reports whether n is "if err != nil { ... }", with no else.
func (c *checker) checksError(n ast.Node, err ast.Expr) bool {
	check, ok := n.(*ast.IfStmt)
	return ok && check.Else == nil && types.ExprString(check.Cond) == types.ExprString(err)+" != nil"
}

// wrapAfter returns a fix that guards client in a new statement after stmt, if
// there is room for one and client can be named again without side effects.
func (c *checker) wrapAfter(stmt inspector.Cursor, client ast.Expr, kind clientKind) []analysis.SuggestedFix {
	switch stmt.ParentEdgeKind() {
	case edge.BlockStmt_List, edge.CaseClause_Body, edge.CommClause_Body:
	default:
		return nil
	}
	t := c.TypesInfo.TypeOf(client)
	h, named := holderOf(c.TypesInfo, client)
	if _, ok := kindOf(t); !ok || !named || h.root.Name() == "_" || strings.Contains(h.path, element) {
		return nil
	}
	arg := types.ExprString(client)
	if !isPointer(t) {
		arg = "&" + arg
	}
	// go vet formats what it has fixed.
	return c.fix(stmt, stmt.Node().End(), kind, func(wrap string) []analysis.TextEdit {
		return []analysis.TextEdit{insert(c.endWithComment(stmt), "\n"+wrap+"("+arg+")")}
	})
}

// endWithComment returns the end of stmt, or of the comment that trails it.
func (c *checker) endWithComment(stmt inspector.Cursor) token.Pos {
	end := stmt.Node().End()
	for _, group := range fileOf(stmt).Comments {
		first := group.List[0]
		closesOnLine := stmt.ParentEdgeKind() == edge.BlockStmt_List && stmt.Parent().Node().End() < first.End()
		if end <= first.Pos() && c.lineOf(first.Pos()) == c.lineOf(end) && !closesOnLine {
			return first.End()
		}
	}
	return end
}

// fix builds a fix from edits, which is told how the guard constructor is spelled
// at pos. It imports guardedxrpc if need be, and gives up if the name is taken.
func (c *checker) fix(cur inspector.Cursor, pos token.Pos, kind clientKind, edits func(wrap string) []analysis.TextEdit) []analysis.SuggestedFix {
	file := fileOf(cur)
	name := "guardedxrpc"
	var imported types.Object
	for _, spec := range file.Imports {
		if pkg := c.TypesInfo.PkgNameOf(spec); pkg != nil && pkg.Imported().Path() == guardPath && pkg.Name() != "_" && pkg.Name() != "." {
			name, imported = pkg.Name(), pkg
		}
	}
	if _, obj := c.TypesInfo.Scopes[file].Innermost(pos).LookupParent(name, pos); obj != imported {
		return nil
	}
	all := edits(name + "." + kind.wrap)
	if imported == nil {
		all = append(all, importGuard(file))
	}
	return []analysis.SuggestedFix{{Message: "Guard the client with guardedxrpc." + kind.wrap, TextEdits: all}}
}

func importGuard(file *ast.File) analysis.TextEdit {
	quoted := strconv.Quote(guardPath)
	if decl, ok := file.Decls[0].(*ast.GenDecl); ok && decl.Tok == token.IMPORT {
		if decl.Rparen.IsValid() && len(decl.Specs) > 0 && decl.Rparen > decl.Specs[len(decl.Specs)-1].End() {
			return insert(decl.Rparen, "\t"+quoted+"\n")
		}
		return insert(decl.End(), "\nimport "+quoted)
	}
	return insert(file.Name.End(), "\n\nimport "+quoted)
}

func insert(pos token.Pos, text string) analysis.TextEdit {
	return analysis.TextEdit{Pos: pos, End: pos, NewText: []byte(text)}
}

func fileOf(cur inspector.Cursor) *ast.File {
	for cur.Parent().Node() != nil {
		cur = cur.Parent()
	}
	return cur.Node().(*ast.File)
}
