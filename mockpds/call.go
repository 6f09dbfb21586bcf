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
	"mime"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
)

// call is one request, copied so that it can outlive its client.
type call struct {
	*Server
	Request       // as it is logged; Method is spelled as in the lexicon if route is set
	verb          string
	route         *route
	origin        string
	authorization string
	body          []byte
	clientLeft    <-chan struct{}

	// Set by admit.
	account *Account
	token   *token
	input   object

	convo *convo // that the parameter convoId names, set by run
}

func (s *Server) newCall(r *http.Request, scheme string) (_ *call, err error) {
	c := &call{Server: s, verb: r.Method, authorization: r.Header.Get("Authorization"), clientLeft: r.Context().Done()}
	c.Method, c.Host = "/"+strings.TrimPrefix(r.URL.EscapedPath(), "/"), cmp.Or(r.Host, r.URL.Host)
	c.Header, c.Query, c.origin = r.Header.Clone(), r.URL.Query(), scheme+"://"+c.Host
	if r.Body != nil {
		if c.body, err = io.ReadAll(io.LimitReader(r.Body, maxBlob+1)); err != nil {
			return nil, fmt.Errorf("mockpds: reading the request: %w", err)
		}
	}
	for _, name := range []string{"Authorization", "Dpop", "Cookie"} {
		if c.Header.Get(name) != "" {
			c.Header.Set(name, "REDACTED")
		}
	}
	// The reference routes on the undecoded path, in any case, with or without one final slash.
	if nsid, ok := strings.CutPrefix(strings.ToLower(c.Method), "/xrpc/"); ok {
		c.Method = strings.TrimSuffix(c.Method[len("/xrpc/"):], "/")
		if c.route = routes[strings.TrimSuffix(nsid, "/")]; c.route != nil {
			c.Method = c.route.nsid
		}
		// Passwords travel in account management, and OAuth tokens outside /xrpc/.
		if !strings.HasPrefix(nsid, "com.atproto.server.") && !strings.HasPrefix(nsid, "com.atproto.admin.") {
			c.Body = c.body
		}
	}
	return c, nil
}

func (c *call) serve() *response {
	defer c.lock()()
	header := http.Header{}
	if err := c.admit(header); err != nil {
		return respond(header, nil, err)
	}
	output, err := c.run()
	return respond(header, output, err)
}

// admit does what comes before a handler, in the reference's order. It reports
// the nearest rate limit in limits.
func (c *call) admit(limits http.Header) error {
	switch {
	case strings.HasPrefix(c.Method, "/"):
		return &xrpcError{http.StatusNotFound, "", "no such path"}
	case c.route == nil && isNSID(c.Method) != nil:
		return invalid("the path names no method")
	case c.route == nil:
		return notImplemented("mockpds does not implement " + c.Method)
	case c.verb != c.route.verb && (c.verb != http.MethodHead || c.route.verb != http.MethodGet):
		return invalid("%s takes %s, not %s", c.Method, c.route.verb, c.verb)
	case c.noAppView && c.forAppView():
		return invalid("No service configured for %s", c.Method)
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
func (c *call) forAppView() bool { return strings.HasPrefix(c.Method, "app.bsky.") }

// params gives the query the shape of a JSON object, for the schema to check.
func (c *call) params() map[string]any {
	params := map[string]any{}
	for name, values := range c.Query {
		for _, v := range values {
			if v != "" {
				earlier, _ := params[name].([]any)
				params[name] = append(earlier, v)
			}
		}
	}
	return params
}

func (c *call) run() (output any, err error) {
	if c.route.params["convoId"] != nil || c.route.input["convoId"] != nil {
		if c.convo, err = c.account.joined(c.text("convoId")); err != nil {
			return nil, err
		}
	}
	return c.route.handle(c)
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
			return invalid("%s takes no body", c.Method)
		}
		return nil
	}
	mediaType, params, _ := mime.ParseMediaType(c.Header.Get("Content-Type"))
	if mediaType != "application/json" || len(c.body) == 0 {
		return invalid("%s takes a body of type application/json", c.Method)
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
	return nil
}

func (c *call) inflate(limit int) ([]byte, error) {
	var r io.Reader = bytes.NewReader(c.body)
	var err error
	switch encoding := strings.ToLower(c.Header.Get("Content-Encoding")); encoding {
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

// respond encodes what a handler returned: nothing, a *blob, a value for JSON, or an error.
func respond(header http.Header, output any, err error) *response {
	res := &response{status: http.StatusOK, header: header}
	if err != nil {
		e := &xrpcError{http.StatusInternalServerError, "InternalServerError", err.Error()}
		errors.As(err, &e)
		res.status, output = e.status, object{"error": e.name, "message": e.message}
	}
	if b, ok := output.(*blob); ok {
		header.Set("Content-Type", b.mimeType)
		res.body = b.data
	} else if output != nil {
		header.Set("Content-Type", "application/json; charset=utf-8")
		res.body = must(json.Marshal(output, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)))
	}
	return res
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
