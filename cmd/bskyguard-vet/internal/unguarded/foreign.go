package unguarded

import (
	"fmt"
	"go/ast"
	"go/types"
)

// checkForeignClients says so where a package uses a client that the analyzer
// cannot judge, since silence would read as approval. It reports the first use
// of each such type.
func (c *checker) checkForeignClients() {
	reported := map[string]bool{}
	for _, file := range c.files {
		for cur := range file.Preorder() {
			e, ok := cur.Node().(ast.Expr)
			if !ok || c.TypesInfo.TypeOf(e) == nil {
				continue
			}
			t := firstResult(c.TypesInfo.TypeOf(e))
			if name := typeName(t); c.isForeignClient(t) && !reported[name] {
				reported[name] = true
				c.report(e, fmt.Sprintf("cannot check %s, which is from an older or forked indigo: move to the %s that bskyguard requires, as its docs/install.md shows", name, indigoPath))
			}
		}
	}
}

// isForeignClient reports whether t is shaped like one of indigo's clients and
// is not one that the guard can wrap.
func (c *checker) isForeignClient(t types.Type) bool {
	named, ok := deref(t).(*types.Named)
	if !ok || named.Obj().Pkg() == nil || named.Obj().Pkg() == c.Pkg {
		return false
	}
	if _, ok := kindOf(t); ok {
		return !hasMethod(named, "LexDo")
	}
	switch obj := named.Obj(); obj.Name() {
	case "Client":
		return hasField(named, "Host") && hasField(named, "Auth") && (obj.Pkg().Name() == "xrpc" || hasField(named, "AdminToken"))
	case "APIClient":
		return hasField(named, "Host") && hasField(named, "Auth") && hasField(named, "AccountDID")
	}
	return false
}

// hasField does not count the fields of embedded structs, so a type that embeds
// a client is not taken for one.
func hasField(t types.Type, name string) bool {
	obj, index, _ := types.LookupFieldOrMethod(t, true, nil, name)
	_, ok := obj.(*types.Var)
	return ok && len(index) == 1
}
