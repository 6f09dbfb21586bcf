package main

import (
	"go/ast"
	"go/constant"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// This file lists what the analyzer knows of indigo and guardedxrpc by name.

const (
	guardPath    = "github.com/bskyguard/bskyguard/guardedxrpc"
	mockPath     = "github.com/bskyguard/bskyguard/mockpds"
	indigoPath   = "github.com/bluesky-social/indigo"
	xrpcPath     = indigoPath + "/xrpc"
	atclientPath = indigoPath + "/atproto/atclient"

	withService = "(*" + atclientPath + ".APIClient).WithService"
	wrapResult  = guardPath + ".WrapAPIResult"
)

var guardConstructors = []string{guardPath + ".New", guardPath + ".Wrap", guardPath + ".WrapAPI"}

var writeEndpoints = []string{
	"com.atproto.repo.createRecord",
	"com.atproto.repo.putRecord",
	"com.atproto.repo.deleteRecord",
	"com.atproto.repo.applyWrites",
	"com.atproto.repo.importRepo",
	"chat.bsky.convo.sendMessage",
	"chat.bsky.convo.sendMessageBatch",
}

var loginEndpoints = []string{
	"com.atproto.server.createSession",
	"com.atproto.server.refreshSession",
	"com.atproto.server.deleteSession",
}

// A clientKind is one of indigo's client types.
type clientKind struct {
	name string // as a report spells it
	wrap string // the guardedxrpc function that guards it
}

// kindOf returns the kind of client that t is or points to.
func kindOf(t types.Type) (clientKind, bool) {
	switch typeName(t) {
	case xrpcPath + ".Client":
		return clientKind{"xrpc.Client", "Wrap"}, true
	case atclientPath + ".APIClient":
		return clientKind{"atclient.APIClient", "WrapAPI"}, true
	}
	return clientKind{}, false
}

// typeName returns the qualified name of the type that t is or points to.
func typeName(t types.Type) string {
	if named, ok := deref(t).(*types.Named); ok && named.Obj().Pkg() != nil {
		return named.Obj().Pkg().Path() + "." + named.Obj().Name()
	}
	return ""
}

func deref(t types.Type) types.Type {
	if p, ok := types.Unalias(t).(*types.Pointer); ok {
		t = p.Elem()
	}
	return types.Unalias(t)
}

func isPointer(t types.Type) bool {
	_, ok := types.Unalias(t).(*types.Pointer)
	return ok
}

func hasMethod(t types.Type, name string) bool {
	obj, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
	_, ok := obj.(*types.Func)
	return ok
}

// firstResult returns t, or its first member if t is a call's several results.
func firstResult(t types.Type) types.Type {
	if tuple, ok := t.(*types.Tuple); ok && tuple.Len() > 0 {
		return tuple.At(0).Type()
	}
	return t
}

// calleeName returns the qualified name of the function or builtin called.
func calleeName(info *types.Info, call *ast.CallExpr) string {
	switch fn := typeutil.Callee(info, call).(type) {
	case *types.Func:
		return fn.FullName()
	case *types.Builtin:
		return fn.Name()
	}
	return ""
}

func stringConstant(info *types.Info, e ast.Expr) (string, bool) {
	if v := info.Types[e].Value; v != nil && v.Kind() == constant.String {
		return constant.StringVal(v), true
	}
	return "", false
}

// indigoFunc returns the function called, if it is one of indigo's.
func indigoFunc(info *types.Info, call *ast.CallExpr) (*types.Func, bool) {
	fn, ok := typeutil.Callee(info, call).(*types.Func)
	return fn, ok && fn.Pkg() != nil && strings.HasPrefix(fn.Pkg().Path(), indigoPath+"/")
}

// buildsClient reports whether call returns a new client: every indigo function
// that returns one has built it, except WithService, which copies.
func buildsClient(info *types.Info, call *ast.CallExpr) bool {
	if _, ok := kindOf(firstResult(info.TypeOf(call))); !ok {
		return false
	}
	if fn, ok := indigoFunc(info, call); ok {
		return fn.FullName() != withService
	}
	return calleeName(info, call) == "new" && info.Types[call.Args[0]].IsType()
}

// isWrite reports whether call is an indigo call to a write endpoint, through
// its generated function or by its name.
func isWrite(info *types.Info, call *ast.CallExpr) bool {
	fn, ok := indigoFunc(info, call)
	return ok && slices.ContainsFunc(writeEndpoints, func(nsid string) bool {
		parts := strings.Split(nsid, ".")
		return strings.EqualFold(fn.Name(), parts[2]+parts[3]) || slices.ContainsFunc(call.Args, func(arg ast.Expr) bool {
			s, _ := stringConstant(info, arg)
			return s == nsid
		})
	})
}

// clientField matches the Client field of one of indigo's clients.
func clientField(info *types.Info, e ast.Expr) (*ast.SelectorExpr, clientKind, bool) {
	if sel, ok := ast.Unparen(e).(*ast.SelectorExpr); ok && sel.Sel.Name == "Client" {
		if s := info.Selections[sel]; s != nil && s.Kind() == types.FieldVal {
			_, owner := selectedFields(s)
			kind, ok := kindOf(owner)
			return sel, kind, ok
		}
	}
	return nil, clientKind{}, false
}

// transportOwner returns hc if e is hc.Transport for an http.Client hc, or else nil.
func transportOwner(info *types.Info, e ast.Expr) ast.Expr {
	return fieldOwner(info, e, "net/http.Client", "Transport")
}

// fieldOwner returns x if e is x.field for an x of the named type, or else nil.
func fieldOwner(info *types.Info, e ast.Expr, ownerType, field string) ast.Expr {
	if sel, ok := ast.Unparen(e).(*ast.SelectorExpr); ok && sel.Sel.Name == field && typeName(info.TypeOf(sel.X)) == ownerType {
		return sel.X
	}
	return nil
}

// receiverOf returns x for the call x.f(), and otherwise nil.
func receiverOf(call *ast.CallExpr) ast.Expr {
	if sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok {
		return sel.X
	}
	return nil
}
