package mockpds

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// call is one request, copied so that it can outlive its client.
type call struct {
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
	input   map[string]any
}

func (s *Server) newCall(r *http.Request, origin string) (*call, error) {
	c := &call{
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
		if route, ok := s.routes[strings.ToLower(c.nsid)]; ok {
			c.nsid, c.route = route.nsid, &route
		}
	}
	return c, nil
}

func (c *call) host() string {
	_, host, _ := strings.Cut(c.origin, "://")
	return host
}

func (s *Server) serve(c *call) *response {
	defer s.lock()()
	var res *response
	limits := http.Header{}
	if err := s.admit(c, limits); err != nil {
		res = errorResponse(err)
	} else {
		res = c.run()
	}
	maps.Copy(res.header, limits)
	return res
}

// admit does what comes before a handler, in the reference's order. It reports
// the nearest rate limit in limits.
func (s *Server) admit(c *call, limits http.Header) error {
	if err := c.checkRoute(); err != nil {
		return err
	}
	if s.noAppView && c.forAppView() {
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
	if err := s.spend(c, limits); err != nil {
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
	output, err := c.route.handle(c)
	if err != nil {
		return errorResponse(err)
	}
	return outputResponse(output)
}
