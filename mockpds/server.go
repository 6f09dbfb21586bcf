// Package mockpds is an in-process Bluesky PDS for tests. It keeps state, so a
// test seeds a story, runs the real agent, and asserts what was stored:
//
//	pds := mockpds.New(t)
//	agent := pds.Account("agent.test")
//	pds.Account("reader.test").Reply(agent.Post("Ask me anything."), "Why Go?")
//
//	runAgent(agent.Client())
//
//	posts := agent.Posts()
//
// There are three ways in. [New] listens on loopback for the length of a test.
// [NewServer] opens no socket and is used as an [net/http.RoundTripper] or
// through [Server.Responder], for agents whose host is hard-coded. [Listen]
// serves other processes.
//
// Sessions, records, blobs and rate limits answer with the statuses, error
// names and CIDs of Bluesky's reference PDS, quirks included. Posts, threads
// and profiles follow its AppView, which hides what a gate or a block shuts out.
// Chat follows the lexicons. Every other method answers 501.
// [Server.Requests] lists what arrived, and [Server.Inject] makes it go wrong.
//
// Every method is safe for concurrent use.
//
// # What differs from the reference
//
//   - Only posts, likes, reposts, follows, blocks, profiles, list items and gates are validated.
//   - Error messages are worded differently, so match on the status and the name.
//   - Any valid handle is allowed, and its DID is derived from it.
//   - Commits are not signed. There is no firehose and no OAuth, though a password can carry scopes.
//   - All accounts are on one server, and are indexed at once unless a test asks for lag.
//     An account's own unindexed writes are not merged into views.
//   - A reply notifies only its parent's author, and outranks a mention.
//   - Views have no avatars, labelers, lists or nested embeds, and replyCount leaves out
//     replies with a wrong root.
//   - For the guard's lookups, a DID that a test made up is a person with no profile.
package mockpds

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/jarcoal/httpmock"
)

// Server is one PDS with the AppView and the chat service behind it. Make one
// with [New], [NewServer] or [Listen]; the zero value is not usable.
type Server struct {
	now        func() time.Time
	rateLimits bool
	entryway   bool
	noAppView  bool

	url       string
	pdsURL    string // differs from url only behind an entryway
	transport http.RoundTripper
	sockets   []*httptest.Server
	closed    chan struct{}
	closeOnce sync.Once

	mu          sync.Mutex // taken through lock
	index                  // everything that has been committed
	appView     index      // the same, or a copy while indexStops is above 0
	indexStops  int        // the calls of LagIndex that have not caught up
	reports     []Report
	convos      map[string]*convo
	tokens      map[string]*token
	windows     map[limit]*window
	requests    []Request
	faults      map[string][]Fault
	chooseFault func(Request) Fault
	late        []lateCommit
	lastTID     int64
}

// New starts a server on loopback and closes it when the test ends. Requests
// that were answered 501 are then written to the test's log.
func New(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	s, err := Listen("", opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		s.Close()
		for _, r := range s.Requests() {
			if r.Status == http.StatusNotImplemented {
				tb.Logf("mockpds: %s was answered 501", r.Method)
			}
		}
	})
	return s
}

// NewServer returns a server with no socket. Use it as an [http.RoundTripper],
// which answers for any host, as an [http.Handler], or through
// [Server.Responder].
func NewServer(opts ...Option) *Server {
	s := &Server{
		now:     time.Now,
		url:     "https://mockpds.test",
		closed:  make(chan struct{}),
		index:   index{map[string]*Account{}, map[string]*record{}, map[topic][]*record{}, map[string]int{}},
		convos:  map[string]*convo{},
		tokens:  map[string]*token{},
		windows: map[limit]*window{},
		faults:  map[string][]Fault{},
	}
	for _, opt := range opts {
		opt(s)
	}
	s.appView, s.transport, s.pdsURL = s.index, s, s.url
	if s.entryway {
		s.pdsURL = "https://pds.mockpds.test"
	}
	return s
}

// Listen starts a server on a TCP address, "127.0.0.1:0" if addr is empty. The
// caller closes it.
func Listen(addr string, opts ...Option) (*Server, error) {
	s := NewServer(opts...)
	// Every socket is bound before any serves, so that no request sees a URL change.
	login, err := net.Listen("tcp", cmp.Or(addr, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("mockpds: %w", err)
	}
	s.url = s.addSocket(login)
	s.pdsURL = s.url
	if s.entryway {
		pds, err := net.ListenTCP("tcp", &net.TCPAddr{IP: login.Addr().(*net.TCPAddr).IP})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("mockpds: %w", err), login.Close())
		}
		s.pdsURL = s.addSocket(pds)
	}
	for _, socket := range s.sockets {
		socket.Start()
	}
	s.transport = s.sockets[0].Client().Transport
	return s, nil
}

func (s *Server) addSocket(l net.Listener) (url string) {
	s.sockets = append(s.sockets, &httptest.Server{Listener: l, Config: &http.Server{Handler: s}})
	return "http://" + l.Addr().String()
}

// URL is the host to log in to, such as "http://127.0.0.1:39817". A server
// with no socket has a URL that only the server itself can answer.
func (s *Server) URL() string { return s.url }

// Close drops the requests in progress and refuses further ones. What was
// stored can still be read. Closing again does nothing.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		close(s.closed)
		for _, socket := range s.sockets {
			socket.CloseClientConnections()
			socket.Close()
		}
	})
}

// lock takes the state. Late commits that are due land first, so whatever
// follows their release sees them, with no goroutine to wait for.
func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	s.landLateCommits()
	return s.mu.Unlock
}

// nextTID returns a TID later than all before it, even under a stopped clock.
func (s *Server) nextTID() syntax.TID {
	s.lastTID = max(s.lastTID+1, s.now().UnixMicro())
	return syntax.NewTID(s.lastTID, 0)
}

// stamp is the time at the precision the platform reports.
func (s *Server) stamp() time.Time { return s.now().UTC().Truncate(time.Millisecond) }

func datetime(t time.Time) string { return t.Format("2006-01-02T15:04:05.000Z") }

// Option configures a [Server].
type Option func(*Server)

// WithClock sets the time by which tokens expire, rate limits reset and
// records are stamped. The default is [time.Now]. now must not call the server.
func WithClock(now func() time.Time) Option {
	return func(s *Server) { s.now = now }
}

// WithRateLimits turns on the reference PDS's rate limits and their headers.
// All requests count as coming from one address.
func WithRateLimits() Option {
	return func(s *Server) { s.rateLimits = true }
}

// WithoutAppView makes the server a PDS that has no AppView. The AppView's
// methods answer 400 InvalidRequest, "No service configured", and getRecord
// cannot read an account that is hosted elsewhere.
func WithoutAppView() Option {
	return func(s *Server) { s.noAppView = true }
}

// WithEntryway separates the login host from the PDS, as Bluesky's hosting
// does. [Server.URL] is the login host, and DID documents name a second URL of
// the same server. Chat works only on the second.
func WithEntryway() Option {
	return func(s *Server) { s.entryway = true }
}

// ServeHTTP implements [http.Handler]. Where the connection cannot be hijacked,
// a fault that drops it panics with [http.ErrAbortHandler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	res, err := s.exchange(r, scheme)
	if err != nil {
		hangUp(w, r)
		return
	}
	maps.Copy(w.Header(), res.header)
	w.WriteHeader(res.status)
	w.Write(res.body) //nolint:errcheck // A client that has left cannot be told.
}

// RoundTrip implements [http.RoundTripper]. It answers in process, whatever
// host the request names.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	res, err := s.exchange(r, r.URL.Scheme)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Status: strconv.Itoa(res.status) + " " + http.StatusText(res.status), StatusCode: res.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: r,
		Header: res.header, ContentLength: int64(len(res.body)), Body: io.NopCloser(bytes.NewReader(res.body)),
	}, nil
}

// Responder returns the server as a jarcoal/httpmock responder.
func (s *Server) Responder() httpmock.Responder { return s.RoundTrip }

// exchange takes one request from arrival to answer. An error means that the
// client gets no answer.
func (s *Server) exchange(r *http.Request, scheme string) (*response, error) {
	select {
	case <-s.closed:
		return nil, fmt.Errorf("mockpds: %w", net.ErrClosed)
	case <-r.Context().Done():
		return nil, r.Context().Err()
	default:
	}
	c, err := s.newCall(r, scheme)
	if err != nil {
		return nil, err
	}
	entry := c.logRequest()
	act := c.nextFault().act
	if act == nil {
		act = (*call).serve
	}
	res := act(c)
	if res == nil {
		return nil, cmp.Or(r.Context().Err(), fmt.Errorf("mockpds: connection lost: %w", io.ErrUnexpectedEOF))
	}
	res.header.Set("Content-Length", strconv.Itoa(len(res.body)))
	defer s.lock()()
	s.requests[entry].Status = res.status
	return res, nil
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
	// PartOf is "" for a request that arrived. For a getRecord that stands for one record
	// of a guard's lookup, it is that lookup's method. Only [Server.InjectFunc] meets those.
	PartOf string
}

// Requests returns every request so far, in order of arrival. Seeding makes none.
// Do not change their maps or bodies.
func (s *Server) Requests() []Request {
	defer s.lock()()
	return slices.Clone(s.requests)
}

func (c *call) logRequest() (entry int) {
	defer c.lock()()
	c.requests = append(c.requests, c.Request)
	return len(c.requests) - 1
}
