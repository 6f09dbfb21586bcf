package mockpds

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
)

// call is one request, copied so that it can outlive its client.
type call struct {
	*Server
	verb       string
	nsid       string // spelled as in the lexicon if route is set
	route      *route
	origin     string
	header     http.Header
	query      url.Values
	body       []byte
	clientLeft <-chan struct{}

	// Set by admit.
	account *Account
	token   *claims
	input   object

	convo *convo // that the parameter convoId names, set by run
}

func (s *Server) newCall(r *http.Request, origin string) (*call, error) {
	c := &call{
		Server:     s,
		verb:       r.Method,
		nsid:       "/" + strings.TrimPrefix(r.URL.EscapedPath(), "/"),
		origin:     origin,
		header:     http.Header{},
		query:      r.URL.Query(),
		clientLeft: r.Context().Done(),
	}
	maps.Copy(c.header, r.Header.Clone())
	if r.Body != nil {
		var err error
		if c.body, err = io.ReadAll(io.LimitReader(r.Body, maxBlob+1)); err != nil {
			return nil, fmt.Errorf("mockpds: reading the request: %w", err)
		}
	}
	// The reference routes on the undecoded path, in any case, with or without one final slash.
	if prefix := "/xrpc/"; strings.HasPrefix(strings.ToLower(c.nsid), prefix) {
		c.nsid = strings.TrimSuffix(c.nsid[len(prefix):], "/")
		if route, ok := routes()[strings.ToLower(c.nsid)]; ok {
			c.nsid, c.route = route.nsid, &route
		}
	}
	return c, nil
}

func (c *call) host() string {
	_, host, _ := strings.Cut(c.origin, "://")
	return host
}

func (c *call) serve() *response {
	defer c.lock()()
	var res *response
	limits := http.Header{}
	if err := c.admit(limits); err != nil {
		res = errorResponse(err)
	} else {
		res = c.run()
	}
	maps.Copy(res.header, limits)
	return res
}

// admit does what comes before a handler, in the reference's order. It reports
// the nearest rate limit in limits.
func (c *call) admit(limits http.Header) error {
	if err := c.checkRoute(); err != nil {
		return err
	}
	if c.noAppView && c.forAppView() {
		return invalid("No service configured for %s", c.nsid)
	}
	if err := c.route.params.check(c.params()); err != nil {
		return invalid("invalid params: %v", err)
	}
	if c.route.auth != nil {
		if err := c.route.auth(c); err != nil {
			return err
		}
	}
	if err := c.readInput(); err != nil {
		return err
	}
	if err := c.spend(limits); err != nil {
		return err
	}
	return c.checkScopes()
}

// forAppView reports whether a PDS would pass c on to its AppView.
func (c *call) forAppView() bool { return strings.HasPrefix(c.nsid, "app.bsky.") }

func (c *call) checkRoute() error {
	if strings.HasPrefix(c.nsid, "/") {
		return &xrpcError{status: http.StatusNotFound, message: "no such path"}
	}
	if _, err := syntax.ParseNSID(c.nsid); err != nil {
		return invalid("the path names no method")
	}
	if c.route == nil {
		return notImplemented("mockpds does not implement " + c.nsid)
	}
	if c.verb != c.route.verb && (c.verb != http.MethodHead || c.route.verb != http.MethodGet) {
		return invalid("%s takes %s, not %s", c.nsid, c.route.verb, c.verb)
	}
	return nil
}

// params gives the query the shape of a JSON object, for the schema to check.
func (c *call) params() map[string]any {
	params := map[string]any{}
	for name, values := range c.query {
		var list []any
		for _, v := range values {
			if v != "" {
				list = append(list, v)
			}
		}
		if len(list) > 0 {
			params[name] = list
		}
	}
	return params
}

func (c *call) run() *response {
	if c.route.params["convoId"] != nil || c.route.input["convoId"] != nil {
		var err error
		if c.convo, err = c.joined(c.account, c.text("convoId")); err != nil {
			return errorResponse(err)
		}
	}
	output, err := c.route.handle(c)
	if err != nil {
		return errorResponse(err)
	}
	switch output := output.(type) {
	case nil:
		return &response{http.StatusOK, http.Header{}, nil}
	case *blob:
		return &response{http.StatusOK, http.Header{"Content-Type": {output.mimeType}}, output.data}
	default:
		return jsonResponse(http.StatusOK, output)
	}
}

// The largest bodies, in bytes after decompression.
const (
	maxJSON  = 150 << 10
	maxWrite = 1_000_000
	maxBlob  = 5 << 20
)

// readInput reads a JSON body as the reference does, which is not as
// encoding/json does: keys match in case, and a repeated key replaces the first.
func (c *call) readInput() error {
	if c.route.input == nil {
		if len(c.body) > 0 && !c.route.binary {
			return invalid("%s takes no body", c.nsid)
		}
		return nil
	}
	mediaType, params, _ := mime.ParseMediaType(c.header.Get("Content-Type"))
	if mediaType != "application/json" || len(c.body) == 0 {
		return invalid("%s takes a body of type application/json", c.nsid)
	}
	body, err := c.inflate(cmp.Or(c.route.maxBody, maxJSON))
	if err == nil {
		body, err = toUTF8(body, params["charset"])
	}
	if e, ok := errors.AsType[*xrpcError](err); ok {
		// The reference's JSON reader names its errors after JavaScript classes.
		return &xrpcError{e.status, e.name + "Error", e.message}
	} else if err != nil {
		return badRequest("Error", "decoding the body: %v", err)
	}
	var input any
	if err := stdjson.Unmarshal(body, &input); err != nil {
		return badRequest("SyntaxError", "the body is not JSON")
	}
	if err := c.route.input.check(input); err != nil {
		return invalid("invalid input: %v", err)
	}
	c.input = input.(map[string]any)
	maps.DeleteFunc(c.input, func(name string, _ any) bool { return c.route.input[name] == nil && c.route.input[name+"?"] == nil })
	return nil
}

// text returns a string of the query or the input, which the route has checked, or "".
func (c *call) text(name string) string {
	if c.input == nil {
		return c.query.Get(name)
	}
	return c.input.text(name)
}

// convert reads the JSON form of v as a T.
func convert[T any](v any) (out T, err error) {
	data, err := json.Marshal(v)
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(data, &out)
	return out, err
}

func (c *call) inflate(limit int) ([]byte, error) {
	var r io.Reader = bytes.NewReader(c.body)
	var err error
	switch encoding := strings.ToLower(c.header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		r, err = gzip.NewReader(r)
	case "deflate":
		r, err = zlib.NewReader(r)
	default:
		return nil, unsupported("content encoding " + encoding)
	}
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(body) > limit {
		return nil, &xrpcError{http.StatusRequestEntityTooLarge, "PayloadTooLarge", "the body is too large"}
	}
	return body, nil
}

func toUTF8(body []byte, charset string) ([]byte, error) {
	switch strings.ToLower(charset) {
	case "", "utf-8":
		return unicode.UTF8BOM.NewDecoder().Bytes(body)
	case "utf-16", "utf-16le":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(body)
	case "utf-16be":
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(body)
	case "utf-7":
		return fromUTF7(body), nil
	default:
		return nil, unsupported("charset " + charset)
	}
}

// fromUTF7 decodes RFC 2152: a plus sign opens a run of UTF-16 in base64.
func fromUTF7(body []byte) []byte {
	return regexp.MustCompile(`\+[A-Za-z0-9+/]*-?`).ReplaceAllFunc(body, func(run []byte) []byte {
		if string(run) == "+-" {
			return run[:1]
		}
		// A malformed run yields the units before the damage.
		units, _ := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimSuffix(run[1:], []byte("-")))
		text, _ := toUTF8(units[:len(units)&^1], "utf-16be")
		return text
	})
}

func unsupported(what string) error {
	return &xrpcError{http.StatusUnsupportedMediaType, "UnsupportedMediaType", "unsupported " + what}
}

type response struct {
	status int
	header http.Header
	body   []byte
}

// object is an input that a schema has checked, or an output that is built in one place.
type object map[string]any

// text returns "" for a field that is not a string.
func (o object) text(name string) string {
	s, _ := o[name].(string)
	return s
}

// with sets a field unless value is empty, and returns o.
func (o object) with(name, value string) object {
	if value != "" {
		o[name] = value
	}
	return o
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
	after, limit := c.text("cursor"), c.number("limit", 50)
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
	if n, err := strconv.Atoi(c.text(name)); err == nil {
		return n
	}
	return otherwise
}
