package mockpds

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jarcoal/httpmock"
)

// ServeHTTP implements [http.Handler]. Where the connection cannot be hijacked,
// a fault that drops it panics with [http.ErrAbortHandler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	origin := "http://" + r.Host
	if r.TLS != nil {
		origin = "https://" + r.Host
	}
	res, err := s.exchange(r, origin)
	if err != nil {
		hangUp(w, r)
		return
	}
	res.write(w)
}

// RoundTrip implements [http.RoundTripper]. It answers in process, whatever
// host the request names.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	res, err := s.exchange(r, r.URL.Scheme+"://"+cmp.Or(r.Host, r.URL.Host))
	if err != nil {
		return nil, err
	}
	w := httptest.NewRecorder()
	res.write(w)
	resp := w.Result()
	resp.Request = r
	return resp, nil
}

// Responder returns the server as a jarcoal/httpmock responder.
func (s *Server) Responder() httpmock.Responder { return s.RoundTrip }

// exchange takes one request from arrival to answer. An error means that the
// client gets no answer.
func (s *Server) exchange(r *http.Request, origin string) (*response, error) {
	select {
	case <-s.closed:
		return nil, fmt.Errorf("mockpds: %w", net.ErrClosed)
	case <-r.Context().Done():
		return nil, r.Context().Err()
	default:
	}
	c, err := s.newCall(r, origin)
	if err != nil {
		return nil, err
	}
	entry := s.logRequest(c)
	res := s.nextFault(c).apply(s, c)
	if res == nil {
		return nil, cmp.Or(r.Context().Err(), fmt.Errorf("mockpds: connection lost: %w", io.ErrUnexpectedEOF))
	}
	s.logStatus(entry, res.status)
	return res, nil
}

func (res *response) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), res.header)
	w.Header().Set("Content-Length", strconv.Itoa(len(res.body)))
	w.WriteHeader(res.status)
	w.Write(res.body) //nolint:errcheck // A client that has left cannot be told.
}

// hangUp drops the connection. net/http silently repeats a GET that got no
// bytes at all, which would hide the fault, so a GET gets a status line first.
func hangUp(w http.ResponseWriter, r *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer conn.Close()
	if r.Method == http.MethodGet {
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n")
	}
}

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
