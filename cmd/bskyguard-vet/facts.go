package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// A fact tells the packages that import this one what an exported function,
// variable or field does.
type fact struct {
	// Guarded marks an http.Client or RoundTripper, held or returned, that carries the guard.
	Guarded bool
	// Names is what a string or URL, held or returned, has of a write endpoint's name.
	Names []string

	// Guards lists the parameters whose clients the function guards.
	Guards []int
	// Reads lists those with which it only logs in or reads. indigo's generated
	// queries get it like any other function, so the analyzer needs no list of them.
	Reads []int
	// Posts lists those that help to make a URL to which it posts without the guard,
	// and Adds is what the function itself adds of an endpoint's name.
	Posts []int
	Adds  []string
}

// AFact implements analysis.Fact.
func (*fact) AFact() {}

// factOf returns the zero fact for nil, and for an object of which nothing is known.
func (c *checker) factOf(obj types.Object) (f fact) {
	if obj != nil && obj.Pkg() != c.Pkg {
		c.ImportObjectFact(obj, &f)
	}
	return f
}

// exportFacts takes what checkRequests returned.
func (c *checker) exportFacts(posted map[*types.Var][]string) {
	if path := c.Pkg.Path(); path == "net/http" || strings.HasPrefix(path, indigoPath+"/") {
		posted = nil // What these send is judged by other rules.
	}
	for _, obj := range c.TypesInfo.Defs {
		if obj == nil || !obj.Exported() {
			continue
		}
		var f fact
		if fn := c.funcs[obj]; fn != nil {
			f = c.valueFact(firstResult(fn.sig.Results()), false, fn.results)
			c.describeParams(&f, fn, posted)
		} else if v, ok := obj.(*types.Var); ok && !isLocal(v) {
			f = c.valueFact(v.Type(), true, c.reaching(v, token.NoPos, true))
		}
		if !reflect.ValueOf(f).IsZero() {
			c.ExportObjectFact(obj, &f)
		}
	}
}

// valueFact describes a value of type t that is any of exprs.
func (c *checker) valueFact(t types.Type, askCallers bool, exprs []ast.Expr) (f fact) {
	switch name := typeName(t); {
	case name == "net/http.Client" || name == "net/http.RoundTripper":
		f.Guarded = c.allCarryGuard(exprs)
	case isURLPart(t):
		f.Names = endpointParts(c.trace(isURLPart, askCallers, exprs...).parts)
	}
	return f
}

func (c *checker) describeParams(f *fact, fn *function, posted map[*types.Var][]string) {
	for i, param := range slices.Collect(fn.sig.Params().Variables()) {
		_, isClient := kindOf(param.Type())
		if r := c.newReader(); (isClient || hasMethod(param.Type(), "LexDo")) && r.stored(param) && r.requests {
			f.Reads = append(f.Reads, i)
		}
		if isClient {
			if fate := c.followParam(fn, holder{root: param}); fate.guarded && fate.inTime() {
				f.Guards = append(f.Guards, i)
			}
		}
		if parts, ok := posted[param]; ok {
			f.Posts, f.Adds = append(f.Posts, i), append(f.Adds, parts...)
		}
	}
}
