package policy

import (
	"reflect"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
)

// fields returns a copy of a built-in guard, and its settings by key. Setting
// one changes the copy. A field that holds a function is code, not a setting.
func fields(g batchctx.Guard) (guard reflect.Value, byKey map[string]reflect.Value) {
	guard, byKey = reflect.New(typeOf(g)).Elem(), map[string]reflect.Value{}
	guard.Set(reflect.Indirect(reflect.ValueOf(g)))
	for field, value := range guard.Fields() {
		if field.IsExported() && value.Kind() != reflect.Func {
			byKey[strings.ToLower(field.Name)] = value
		}
	}
	return guard, byKey
}

// filledFrom returns g with base's value in each field that it leaves zero.
func filledFrom(g, base batchctx.Guard) batchctx.Guard {
	guard, own := fields(g)
	_, others := fields(base)
	for key, value := range own {
		if value.IsZero() {
			value.Set(others[key])
		}
	}
	return guard.Interface().(batchctx.Guard)
}

// changed returns the settings of a built-in guard that are not at their
// defaults, and the defaults.
func (r rule) changed() (own, defaults map[string]reflect.Value) {
	if !r.isBuiltin() {
		return nil, nil
	}
	_, own = fields(r.Guard)
	_, defaults = fields(r.builtin.Guard)
	for key, value := range own {
		if reflect.DeepEqual(value.Interface(), defaults[key].Interface()) {
			delete(own, key)
		}
	}
	return own, defaults
}

func typeOf(g batchctx.Guard) reflect.Type { return reflect.Indirect(reflect.ValueOf(g)).Type() }
