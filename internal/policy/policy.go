// Package policy holds a client's guards and runs them.
package policy

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
)

// A Policy is the guards of one client. It does not change once it is in use.
type Policy struct {
	rules   []rule
	removed map[string]string
}

type rule struct {
	batchctx.Guard
	observed bool
}

// Default returns the built-in guards and lints.
func Default() *Policy {
	p := &Policy{}
	for _, g := range guards.Defaults() {
		p.rules = append(p.rules, rule{g, false})
	}
	for _, g := range guards.Lints() {
		p.rules = append(p.rules, rule{g, true})
	}
	return p
}

// Add adds g, or replaces the guard of its name and type. Neither can take a
// guard out of force: that needs Remove, and a reason.
func (p *Policy) Add(g batchctx.Guard, observed bool) error {
	if v := reflect.ValueOf(g); !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		return errors.New("a guard is nil")
	}
	name := g.Name()
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("the guard %T has no name", g)
	}
	if v, ok := g.(interface{ Validate() error }); ok {
		if err := v.Validate(); err != nil {
			return fmt.Errorf("guard %q: %w", name, err)
		}
	}
	i := p.index(name)
	switch {
	case i < 0:
		p.rules = append(p.rules, rule{g, observed})
	case observed && !p.rules[i].observed:
		return fmt.Errorf("guard %q is in force; to only observe it, put WithoutGuard(%[1]q, reason) before Observe", name)
	case typeOf(g) != typeOf(p.rules[i].Guard):
		return fmt.Errorf("there is already a guard %q; rename yours, or put WithoutGuard(%[1]q, reason) before it", name)
	default:
		p.rules[i] = rule{g, observed}
	}
	return nil
}

func typeOf(g batchctx.Guard) reflect.Type { return reflect.Indirect(reflect.ValueOf(g)).Type() }

// Remove takes a guard out, for a reason that the ledger will record.
func (p *Policy) Remove(name, reason string) error {
	i := p.index(name)
	if i < 0 {
		var names []string
		for _, r := range p.rules {
			names = append(names, r.Name())
		}
		return fmt.Errorf("there is no guard %q to remove; there are %q", name, names)
	}
	if strings.TrimSpace(reason) == "" {
		return fmt.Errorf("removing guard %q needs a reason that is not blank", name)
	}
	if p.removed == nil {
		p.removed = map[string]string{}
	}
	p.rules, p.removed[name] = slices.Delete(p.rules, i, i+1), reason
	return nil
}

// Removed returns the reason for each guard that was removed.
func (p *Policy) Removed() map[string]string { return maps.Clone(p.removed) }

func (p *Policy) index(name string) int {
	return slices.IndexFunc(p.rules, func(r rule) bool { return r.Name() == name })
}
