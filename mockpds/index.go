package mockpds

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// index holds accounts and records, so that no question has to read them all.
type index struct {
	accounts map[string]*Account // by handle, DID and email address
	byURI    map[string]*record
	byTopic  map[topic][]*record // each in the order of its topic's key
	hidden   map[string]int      // the URIs that Server.Lag keeps from the methods below
}

// A topic names the records that answer one question.
type topic struct {
	kind   string // a collection, or one of the kinds below
	author *Account
	about  string
}

const (
	inCollection = "collection" // an author's records in a collection
	withCID      = "cid"        // an author's records that have a CID
	withBlob     = "blob"       // an author's records that name a blob
	inFeed       = "feed"       // an author's posts and reposts
	replying     = "reply"      // the replies that name a parent and a root, and break no gate
	quoting      = "quote"      // the posts that quote a URI
	naming       = "name"       // the records that name a DID or one of its records
)

// key orders a topic's records: a collection by rkey, and the rest oldest first.
func (t topic) key(r *record) string {
	if t.kind == inCollection {
		return r.rkey
	}
	return byOrder(r)
}

func byOrder(r *record) string { return r.order.String() }

// topics returns a set.
func (r *record) topics() map[topic]bool {
	all := map[topic]bool{{inCollection, r.author, r.collection}: true, {withCID, r.author, r.cid}: true}
	add := func(applies bool, t topic) {
		if applies {
			all[t] = true
		}
	}
	post, subject := r.collection == postNSID, r.subject()
	add(subject != "", topic{r.collection, nil, subject})
	add(subject != "", topic{r.collection, r.author, subject})
	add(post || r.collection == repostNSID, topic{inFeed, r.author, ""})
	add(post && r.parent() != "" && !r.breaksThreadgate, topic{replying, nil, r.parent() + " " + r.root()})
	add(post && r.quoted() != "", topic{quoting, nil, r.quoted()})
	for _, named := range append(r.mentions(), subject, r.parent(), r.quoted()) {
		did, _, _ := splitURI(named)
		add(did != "" && did != r.author.DID.String(), topic{naming, nil, did})
	}
	for _, b := range r.blobs {
		all[topic{withBlob, r.author, b.Ref.String()}] = true
	}
	return all
}

func (x index) add(r *record) {
	x.byURI[r.uri] = r
	for t := range r.topics() {
		i, _ := search(x.byTopic[t], t.key, t.key(r))
		x.byTopic[t] = slices.Insert(x.byTopic[t], i, r)
	}
}

func (x index) remove(r *record) {
	delete(x.byURI, r.uri)
	for t := range r.topics() {
		i, _ := search(x.byTopic[t], t.key, t.key(r))
		x.byTopic[t] = slices.Delete(x.byTopic[t], i, i+1)
	}
}

// Lag hides a record from getRecord and the AppView until catchUp is called,
// as happens to a new record on another PDS. uri names the account by its DID,
// and the record need not exist yet.
func (s *Server) Lag(uri string) (catchUp func()) {
	defer s.lock()()
	s.hidden[uri]++
	return sync.OnceFunc(func() {
		defer s.lock()()
		if s.hidden[uri]--; s.hidden[uri] == 0 {
			delete(s.hidden, uri)
		}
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
		s.appView = index{maps.Clone(s.accounts), maps.Clone(s.byURI), map[topic][]*record{}, s.hidden}
		for t, records := range s.byTopic {
			s.appView.byTopic[t] = slices.Clone(records)
		}
	}
	return sync.OnceFunc(func() {
		defer s.lock()()
		if s.indexStops--; s.indexStops == 0 {
			s.appView = s.index
		}
	})
}

// HostElsewhere makes getRecord answer for the account as if it lived on
// another PDS, whose records this one reads through the AppView. It matters
// under [Server.LagIndex] and [WithoutAppView].
func (a *Account) HostElsewhere() {
	defer a.server.lock()()
	a.elsewhere = true
}

// find returns the account with a handle, a DID or an email address, or nil.
func (x index) find(actor string) *Account { return x.accounts[strings.ToLower(actor)] }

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
	a := x.find(actor)
	if a == nil || collection != postNSID {
		return nil
	}
	return x.record(a.uri(postNSID, rkey))
}

// list returns the records of a topic. The caller must not change the slice.
func (x index) list(kind string, author *Account, about string) []*record {
	records := x.byTopic[topic{kind, author, about}]
	if len(x.hidden) == 0 {
		return records
	}
	return slices.DeleteFunc(slices.Clone(records), func(r *record) bool { return x.hidden[r.uri] > 0 })
}

// link returns the URI of a's record in a collection that has a subject, or "".
func (x index) link(a *Account, collection, subject string) string {
	if links := x.list(collection, a, subject); len(links) > 0 {
		return links[0].uri
	}
	return ""
}

// splitURI returns "" for each part that uri lacks.
func splitURI(uri string) (actor, collection, rkey string) {
	actor, path, _ := strings.Cut(strings.TrimPrefix(uri, "at://"), "/")
	collection, rkey, _ = strings.Cut(path, "/")
	return actor, collection, rkey
}
