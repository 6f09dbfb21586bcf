package bench_test

import (
	"fmt"
	"net/http"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/mockpds"
)

// A stage is a PDS inside the process, for the measurements in which a real
// one's time would hide the guard's.
type stage struct {
	pds     *mockpds.Server
	readers int
}

func newStage(opts ...mockpds.Option) *stage { return &stage{pds: mockpds.NewServer(opts...)} }

func (s *stage) agent() *mockpds.Account { return s.pds.Account("agent.test") }

// client follows the stage when its server is replaced.
func (s *stage) client() *xrpc.Client {
	c := s.agent().Client()
	c.Client = &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) { return s.pds.RoundTrip(r) })}
	return c
}

// reader returns an account that the agent has never met.
func (s *stage) reader() *mockpds.Account {
	s.readers++
	return s.pds.Account(fmt.Sprintf("reader%d.test", s.readers))
}

// posts returns a post by each of n new readers.
func (s *stage) posts(n int) []*atproto.RepoStrongRef {
	posts := make([]*atproto.RepoStrongRef, n)
	for i := range posts {
		post := s.reader().Post("Why is my build slow?")
		posts[i] = &atproto.RepoStrongRef{Uri: post.URI, Cid: post.CID}
	}
	return posts
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
