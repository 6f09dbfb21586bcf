package mockpds

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type response struct {
	status int
	header http.Header
	body   []byte
}

// object is a JSON output that is built in one place and never read back.
type object map[string]any

// with sets a field unless value is empty, and returns o.
func (o object) with(name, value string) object {
	if value != "" {
		o[name] = value
	}
	return o
}

func outputResponse(output any) *response {
	switch output := output.(type) {
	case nil:
		return &response{http.StatusOK, http.Header{}, nil}
	case *blob:
		return &response{http.StatusOK, http.Header{"Content-Type": {output.mimeType}}, output.data}
	default:
		return jsonResponse(http.StatusOK, output)
	}
}

func errorResponse(err error) *response {
	e, ok := errors.AsType[*xrpcError](err)
	if !ok {
		e = &xrpcError{http.StatusInternalServerError, "InternalServerError", err.Error()}
	}
	return jsonResponse(e.status, object{"error": e.name, "message": e.message})
}

func jsonResponse(status int, output any) *response {
	body, err := json.Marshal(output, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return errorResponse(err)
	}
	return &response{status, http.Header{"Content-Type": {"application/json; charset=utf-8"}}, body}
}

// xrpcError is an answer other than 200. Any other error is answered 500.
type xrpcError struct {
	status  int
	name    string
	message string
}

func (e *xrpcError) Error() string { return e.name + ": " + e.message }

func badRequest(name, format string, args ...any) error {
	return &xrpcError{http.StatusBadRequest, name, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return badRequest("InvalidRequest", format, args...) }

func notImplemented(message string) error {
	return &xrpcError{http.StatusNotImplemented, "MethodNotImplemented", message}
}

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
	return object{name: views}.with("cursor", cursor)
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
