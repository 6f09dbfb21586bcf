package mockpds

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// index is the accounts and records that a reader can see.
type index struct {
	accounts map[string]*Account // by handle and by DID
	records  []*record           // oldest first
	byURI    map[string]*record
	hidden   map[string]int // the URIs that Server.Lag holds back
}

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

// LagIndex stops the AppView's index until catchUp is called. The AppView goes
// on answering from what it had: it misses new accounts and records, and still
// shows what has been changed or deleted. getRecord lags only for an account
// that is hosted elsewhere; see [Account.HostElsewhere].
//
// If calls overlap, the index stays where the first stopped it until all have caught up.
func (s *Server) LagIndex() (catchUp func()) {
	defer s.lock()()
	if s.indexStops++; s.indexStops == 1 {
		s.stoppedIndex = index{accounts: maps.Clone(s.accounts), records: slices.Clone(s.records), byURI: maps.Clone(s.byURI)}
	}
	return sync.OnceFunc(func() {
		defer s.lock()()
		s.indexStops--
	})
}

// HostElsewhere makes getRecord answer for the account as if it lived on
// another PDS, whose records this one reads through the AppView. It matters
// under [Server.LagIndex] and [WithoutAppView].
func (a *Account) HostElsewhere() {
	defer a.server.lock()()
	a.elsewhere = true
}

// stored is everything that has been committed.
func (s *Server) stored() index {
	return index{accounts: s.accounts, records: s.records, byURI: s.byURI}
}

// appView is what the AppView has indexed.
func (s *Server) appView() index {
	x := s.stored()
	if s.indexStops > 0 {
		x = s.stoppedIndex
	}
	x.hidden = s.lagging
	return x
}

// account returns the account with a handle or a DID, or nil.
func (x index) account(actor string) *Account { return x.accounts[strings.ToLower(actor)] }

// record returns nil if there is none. uri names its account by DID.
func (x index) record(uri string) *record {
	if x.hidden[uri] > 0 {
		return nil
	}
	return x.byURI[uri]
}

// post is record for a post, whose URI may name its author by handle.
func (x index) post(uri string) *record {
	actor, collection, rkey := splitURI(uri)
	a := x.account(actor)
	if a == nil || collection != postNSID {
		return nil
	}
	return x.record(a.uri(postNSID, rkey))
}

// search returns the records that match accepts, oldest first.
func (x index) search(match func(*record) bool) []*record {
	var found []*record
	for _, r := range x.records {
		if match(r) && x.hidden[r.uri] == 0 {
			found = append(found, r)
		}
	}
	return found
}

// pointingAt returns the records of a collection whose subject is a URI or a DID.
func (x index) pointingAt(collection, target string) []*record {
	return x.search(func(r *record) bool { return r.collection == collection && string(r.Subject) == target })
}

// collection returns a's records of one collection, oldest first.
func (x index) collection(a *Account, nsid string) []*record {
	return x.search(func(r *record) bool { return r.author == a && r.collection == nsid })
}

// link returns the URI of a's record in a collection whose subject is target, or "".
func (x index) link(a *Account, collection, target string) string {
	for _, r := range x.pointingAt(collection, target) {
		if r.author == a {
			return r.uri
		}
	}
	return ""
}

// splitURI returns "" for each part that uri lacks.
func splitURI(uri string) (actor, collection, rkey string) {
	actor, path, _ := strings.Cut(strings.TrimPrefix(uri, "at://"), "/")
	collection, rkey, _ = strings.Cut(path, "/")
	return actor, collection, rkey
}

func byOrder(r *record) string { return r.order.String() }
