package mockpds

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Fault is what goes wrong with one request. The zero value is [Pass].
type Fault struct {
	// act returns the answer, or nil to drop the connection.
	act func(*call) *response
	// saysAbsent marks an answer that is about one record, not about the request.
	saysAbsent bool
}

// Inject queues faults for a method, named by its NSID. Each is used by one
// request, in order; after the last, the method works again.
//
// Faults for com.atproto.repo.getRecord, from here or from [Server.InjectFunc],
// also reach the lookups that a guarded client makes in its place with getPosts
// and getProfiles. They never reach an agent's own calls of those methods.
func (s *Server) Inject(method string, faults ...Fault) {
	defer s.lock()()
	s.faults[method] = append(s.faults[method], faults...)
}

// InjectFunc has choose pick the fault for every request that has none queued
// by [Server.Inject]; nil stops that. Like a handler, choose runs concurrently
// for concurrent requests. It may block, and it may call the server.
//
// If choose passes a guard's getPosts or getProfiles, it is then asked about a
// getRecord for each record that the lookup reads. To count requests, or to fail
// a share of them, pass those that have [Request.PartOf] set.
func (s *Server) InjectFunc(choose func(Request) Fault) {
	defer s.lock()()
	s.chooseFault = choose
}

// Pass serves the request normally. It holds a place among other faults.
func Pass() Fault { return Fault{} }

// Fail answers with an HTTP status and an XRPC error name, and commits nothing.
func Fail(status int, name string) Fault {
	absent := slices.Contains([]string{"RecordNotFound", "RepoNotFound", "RepoDeactivated", "RepoTakendown"}, name)
	return Fault{saysAbsent: absent, act: func(*call) *response {
		return respond(http.Header{}, nil, &xrpcError{status, name, "injected fault"})
	}}
}

// Drop loses the connection, and commits nothing.
func Drop() Fault {
	return Fault{act: func(*call) *response { return nil }}
}

// LoseResponse commits, then loses the connection.
func LoseResponse() Fault {
	return Fault{act: func(c *call) *response {
		c.serve()
		return nil
	}}
}

// FailAfterCommit commits, then answers with an HTTP status, as a gateway that
// gave up waiting does.
func FailAfterCommit(status int) Fault {
	return Fault{act: func(c *call) *response {
		c.serve()
		return Fail(status, "UpstreamFailure").act(c)
	}}
}

// CommitLate loses the connection at once, and commits when release is closed.
// Whatever the test does after closing release sees the commit.
func CommitLate(release <-chan struct{}) Fault {
	return Fault{act: func(c *call) *response {
		c.commitWhen(release)
		return nil
	}}
}

// Delay waits for d, by the real clock, then commits, even if the client has left.
func Delay(d time.Duration) Fault {
	return Fault{act: func(c *call) *response {
		due := make(chan struct{})
		time.AfterFunc(d, func() { close(due) })
		select {
		case <-due:
			return c.serve()
		case <-c.clientLeft:
			c.commitWhen(due)
		case <-c.closed:
		}
		return nil
	}}
}

// RateLimited answers 429 with the headers of an account that has spent its
// hourly write points, and commits nothing. retryAfter is rounded up to seconds.
func RateLimited(retryAfter time.Duration) Fault {
	return Fault{act: func(c *call) *response {
		defer c.lock()()
		now, header := c.now(), http.Header{}
		spent := window{limit{points: hourlyPoints, period: time.Hour}, -1, now.Add(retryAfter)}
		return respond(header, nil, spent.describe(header, now))
	}}
}

func (c *call) nextFault() Fault {
	unlock := c.lock()
	queue, choose, forGetRecord := c.faults[c.Method], c.chooseFault, c.faults[getRecordNSID]
	if len(queue) > 0 {
		c.faults[c.Method] = queue[1:]
	}
	unlock()

	if len(queue) > 0 {
		return queue[0]
	}
	if choose != nil {
		if fault := choose(c.Request); fault.act != nil {
			return fault
		}
	}
	if c.fromGuard() && (c.Method == getPostsNSID || c.Method == getProfilesNSID) {
		return c.inheritedFault(len(forGetRecord) > 0, choose)
	}
	return Pass()
}

// lateCommit is a request that was admitted and has yet to take effect.
type lateCommit struct {
	release <-chan struct{}
	call    *call
}

func (c *call) commitWhen(release <-chan struct{}) {
	defer c.lock()()
	if c.admit(http.Header{}) == nil {
		c.late = append(c.late, lateCommit{release, c})
	}
}

func (s *Server) landLateCommits() {
	s.late = slices.DeleteFunc(s.late, func(l lateCommit) bool {
		select {
		case <-l.release:
			l.call.run() //nolint:errcheck // Its client has left.
			return true
		default:
			return false
		}
	})
}

// fromGuard reports whether c is a guard's lookup, and not the agent's own read.
func (c *call) fromGuard() bool { return strings.HasSuffix(c.Header.Get("User-Agent"), "bskyguard") }

// inheritedFault returns the fault that c meets in the place of getRecord. A
// guard asks getPosts and getProfiles instead of that, and falls back to it if
// the answer is 501. So a test holds whichever way the guard looks things up.
func (c *call) inheritedFault(queued bool, choose func(Request) Fault) Fault {
	useGetRecord := Fail(http.StatusNotImplemented, "MethodNotImplemented")
	switch {
	case queued:
		// A queue counts requests, so only the getRecord calls themselves use it up rightly.
		return useGetRecord
	case choose == nil:
		return Pass()
	}
	for _, uri := range c.replacedRecords() {
		repo, collection, rkey := splitURI(uri)
		single := c.Request
		single.Method, single.PartOf = getRecordNSID, c.Method
		single.Query = url.Values{"repo": {repo}, "collection": {collection}, "rkey": {rkey}}
		// A function may give its fault only once, so the fault is not left for a later request.
		switch fault := choose(single); {
		case fault.saysAbsent:
			return useGetRecord
		case fault.act != nil:
			return fault
		}
	}
	return Pass()
}

// replacedRecords returns the URIs of the records that c reads: its posts, and
// then its profiles, among which are those of the posts' authors.
func (c *call) replacedRecords() []string {
	uris, actors := slices.Clone(c.Query["uris"]), slices.Clone(c.Query["actors"])
	for _, uri := range uris {
		if author, _, _ := splitURI(uri); !slices.Contains(actors, author) {
			actors = append(actors, author)
		}
	}
	for _, actor := range actors {
		uris = append(uris, "at://"+actor+"/"+profileNSID+"/self")
	}
	return uris
}
