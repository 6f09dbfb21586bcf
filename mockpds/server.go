package mockpds

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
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
	routes    map[string]route
	key       []byte
	sockets   []*httptest.Server
	closed    chan struct{}
	closeOnce sync.Once

	mu             sync.Mutex          // taken through lock
	accounts       map[string]*Account // by handle and by DID
	records        []*record           // oldest first
	byURI          map[string]*record
	lagging        map[string]int
	indexStops     int // the calls of LagIndex that have not caught up
	stoppedIndex   index
	reports        []Report
	convos         []*convo
	refreshTokens  map[syntax.TID]*refreshToken
	expiredThrough syntax.TID
	windows        map[windowKey]*window
	requests       []Request
	faults         map[string][]Fault
	chooseFault    func(Request) Fault
	late           []lateCommit
	lastTID        int64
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
		now:           time.Now,
		url:           "https://mockpds.test",
		key:           []byte(rand.Text()),
		closed:        make(chan struct{}),
		accounts:      map[string]*Account{},
		byURI:         map[string]*record{},
		lagging:       map[string]int{},
		refreshTokens: map[syntax.TID]*refreshToken{},
		windows:       map[windowKey]*window{},
		faults:        map[string][]Fault{},
	}
	for _, opt := range opts {
		opt(s)
	}
	s.transport, s.routes, s.pdsURL = s, s.buildRoutes(), s.url
	if s.entryway {
		s.pdsURL = "https://pds.mockpds.test"
	}
	return s
}

// Listen starts a server on a TCP address, "127.0.0.1:0" if addr is empty. The
// caller closes it.
func Listen(addr string, opts ...Option) (*Server, error) {
	s := NewServer(opts...)
	if err := s.listen(cmp.Or(addr, "127.0.0.1:0")); err != nil {
		for _, socket := range s.sockets {
			socket.Listener.Close()
		}
		return nil, fmt.Errorf("mockpds: %w", err)
	}
	for _, socket := range s.sockets {
		socket.Start()
	}
	s.transport = s.sockets[0].Client().Transport
	return s, nil
}

// listen binds every socket before any serves, so that no request sees a URL change.
func (s *Server) listen(addr string) (err error) {
	s.url, err = s.bind(addr)
	s.pdsURL = s.url
	if err != nil || !s.entryway {
		return err
	}
	ip := s.sockets[0].Listener.Addr().(*net.TCPAddr).IP
	s.pdsURL, err = s.bind(net.JoinHostPort(ip.String(), "0"))
	return err
}

func (s *Server) bind(addr string) (url string, err error) {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return "", err
	}
	s.sockets = append(s.sockets, &httptest.Server{Listener: l, Config: &http.Server{Handler: s}})
	return "http://" + l.Addr().String(), nil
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
