package mockpds

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// object is a JSON object: a request's input, an answer, or a record. A record
// that was not validated may hold anything, so reading one never fails.
type object map[string]any

// field returns what o holds at a path such as "reply.parent.uri". It returns
// the zero value if that is missing or is not a T.
func field[T any](o object, path string) T {
	for {
		name, rest, nested := strings.Cut(path, ".")
		if !nested {
			value, _ := o[name].(T)
			return value
		}
		o, path = o.child(name), rest
	}
}

func (o object) text(path string) string  { return field[string](o, path) }
func (o object) child(path string) object { return field[map[string]any](o, path) }

// children returns the objects in a list.
func (o object) children(path string) []object {
	return each(field[[]any](o, path), func(item any) object {
		child, _ := item.(map[string]any)
		return child
	})
}

// lists reports whether a list of strings holds value.
func (o object) lists(path, value string) bool {
	return slices.Contains(field[[]any](o, path), any(value))
}

// with sets a field unless value is nil or zero, and returns o.
func (o object) with(name string, value any) object {
	if value != nil && !reflect.ValueOf(value).IsZero() {
		o[name] = value
	}
	return o
}

// each returns the views of items, without those that are nil.
func each[T any](items []T, view func(T) object) (views []object) {
	for _, item := range items {
		if v := view(item); v != nil {
			views = append(views, v)
		}
	}
	return views
}

// search returns the place of a key in items, which are in the order of their keys.
func search[T any](items []T, key func(T) string, wanted string) (i int, found bool) {
	return slices.BinarySearchFunc(items, wanted, func(item T, wanted string) int { return strings.Compare(key(item), wanted) })
}

type direction int

const (
	ascending  direction = 1
	descending direction = -1
)

// page answers with the views of the items that the call's cursor and limit select,
// and a cursor if there are more. items are in the order of their keys, and one
// whose view is nil is left out.
func page[T any](c *call, name string, items []T, d direction, key func(T) string, view func(T) object) object {
	i, found := search(items, key, c.text("cursor"))
	switch {
	case d == descending && c.text("cursor") == "":
		i = len(items) - 1
	case d == descending || found:
		i += int(d)
	}
	var views []object
	for limit := c.number("limit", 50); 0 <= i && i < len(items); i += int(d) {
		if len(views) == limit {
			return object{name: views, "cursor": key(items[i-int(d)])}
		}
		views = append(views, each(items[i:i+1], view)...)
	}
	return object{name: views}
}

// text returns a string of the query or the input, which the route has checked, or "".
func (c *call) text(name string) string {
	if c.input == nil {
		return c.Query.Get(name)
	}
	return c.input.text(name)
}

// number returns a query parameter that the route has checked, or its default.
func (c *call) number(name string, otherwise int) int {
	if n, err := strconv.Atoi(c.text(name)); err == nil {
		return n
	}
	return otherwise
}
