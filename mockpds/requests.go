package mockpds

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Request is one request that reached the server. It holds no credentials.
type Request struct {
	Method string // the NSID; the path, for a request outside /xrpc/
	Host   string
	Header http.Header // with Authorization, DPoP and Cookie redacted
	Query  url.Values
	Body   []byte // as sent; nil where it may hold a password or a token
	Status int    // of the answer; 0 while there is none, and if the connection was dropped
}

// Requests returns every request so far, in order of arrival. Seeding makes none.
func (s *Server) Requests() []Request {
	defer s.lock()()
	requests := slices.Clone(s.requests)
	for i, r := range requests {
		requests[i].Header = r.Header.Clone()
		requests[i].Query = url.Values(http.Header(r.Query).Clone())
		requests[i].Body = slices.Clone(r.Body)
	}
	return requests
}

func (s *Server) logRequest(c *call) (entry int) {
	defer s.lock()()
	s.requests = append(s.requests, c.redacted())
	return len(s.requests) - 1
}

func (s *Server) logStatus(entry, status int) {
	defer s.lock()()
	s.requests[entry].Status = status
}

func (c *call) redacted() Request {
	r := Request{Method: c.nsid, Host: c.host(), Header: c.header.Clone(), Query: url.Values(http.Header(c.query).Clone())}
	for _, name := range []string{"Authorization", "DPoP", "Cookie"} {
		if r.Header.Get(name) != "" {
			r.Header.Set(name, "REDACTED")
		}
	}
	// Passwords travel in account management, and OAuth tokens outside /xrpc/.
	nsid := strings.ToLower(c.nsid)
	if !strings.HasPrefix(nsid, "com.atproto.server.") && !strings.HasPrefix(nsid, "com.atproto.admin.") && !strings.HasPrefix(nsid, "/") {
		r.Body = slices.Clone(c.body)
	}
	return r
}
