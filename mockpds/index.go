package mockpds

import (
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Lag hides a record from getRecord and the AppView until catchUp is called,
// as happens to a new record on another PDS. uri names the account by its DID,
// and the record need not exist yet.
func (s *Server) Lag(uri string) (catchUp func()) {
	defer s.lock()()
	s.lagging[uri]++
	return sync.OnceFunc(func() {
		defer s.lock()()
		s.lagging[uri]--
	})
}

// indexed returns the record that the AppView knows under uri, or nil.
func (s *Server) indexed(uri string) *record {
	if s.lagging[uri] > 0 {
		return nil
	}
	return s.byURI[uri]
}

// indexedPost is indexed for a post, whose URI may name its author by handle.
func (s *Server) indexedPost(uri string) *record {
	parsed, err := syntax.ParseATURI(uri)
	if err != nil || parsed.Collection() != postNSID {
		return nil
	}
	a := s.find(parsed.Authority().String())
	if a == nil {
		return nil
	}
	return s.indexed(a.uri(postNSID, parsed.RecordKey().String()))
}

// search returns the records that the AppView knows and match accepts, oldest first.
func (s *Server) search(match func(*record) bool) []*record {
	var found []*record
	for _, r := range s.records {
		if match(r) && s.lagging[r.uri] == 0 {
			found = append(found, r)
		}
	}
	return found
}

// pointingAt returns the likes, reposts, follows or blocks of a URI or a DID.
func (s *Server) pointingAt(collection, target string) []*record {
	return s.search(func(r *record) bool { return r.collection == collection && string(r.Subject) == target })
}

// noteOwn sets state[name] to the URI of a's record among records, if it has one.
func noteOwn(state object, name string, a *Account, records []*record) {
	for _, r := range records {
		if r.author == a {
			state[name] = r.uri
		}
	}
}

func byOrder(r *record) string { return r.order.String() }
