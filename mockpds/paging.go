package mockpds

import (
	"slices"
	"strconv"
	"strings"
)

type direction int

const (
	ascending  direction = 1
	descending direction = -1
)

// page returns the items that the call's cursor and limit select, ordered by
// key, and the cursor for the rest if there is any.
func page[T any](c *call, items []T, d direction, key func(T) string) (selected []T, cursor string) {
	compare := func(a, b string) int { return int(d) * strings.Compare(a, b) }
	after, limit := c.query.Get("cursor"), c.number("limit", 50)
	for _, item := range items {
		if after == "" || compare(key(item), after) > 0 {
			selected = append(selected, item)
		}
	}
	slices.SortFunc(selected, func(a, b T) int { return compare(key(a), key(b)) })
	if len(selected) <= limit {
		return selected, ""
	}
	return selected[:limit], key(selected[limit-1])
}

func pageOutput(name string, views []object, cursor string) object {
	out := object{name: views}
	if cursor != "" {
		out["cursor"] = cursor
	}
	return out
}

func each[T any](items []T, view func(T) object) []object {
	views := make([]object, len(items))
	for i, item := range items {
		views[i] = view(item)
	}
	return views
}

// number returns a query parameter that the route has checked, or its default.
func (c *call) number(name string, otherwise int) int {
	if n, err := strconv.Atoi(c.query.Get(name)); err == nil {
		return n
	}
	return otherwise
}
