package mockpds

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// index is the accounts and records that a reader can see.
type index struct {
	accounts map[string]*Account // by handle, DID and email address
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

// appView is what the AppView has indexed.
func (s *Server) appView() index {
	x := s.index
	if s.indexStops > 0 {
		x = s.stoppedIndex
	}
	x.hidden = s.lagging
	return x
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

// ReplyRule names people whom a threadgate lets reply. See [Account.LimitReplies].
type ReplyRule string

// The rules of a threadgate.
const (
	Mentioned ReplyRule = threadgateNSID + "#mentionRule"   // those whom the post mentions
	Followers ReplyRule = threadgateNSID + "#followerRule"  // those who follow its author
	Following ReplyRule = threadgateNSID + "#followingRule" // those whom its author follows
)

const (
	listRule    = threadgateNSID + "#listRule"
	disableRule = postgateNSID + "#disableRule"
)

// gate is what the server reads in a threadgate or a postgate.
type gate struct {
	Post           string     `json:"post"`
	Allow          []gateRule `json:"allow"` // nil allows everyone, and an empty list nobody
	HiddenReplies  []string   `json:"hiddenReplies"`
	EmbeddingRules []gateRule `json:"embeddingRules"`
	Detached       []string   `json:"detachedEmbeddingUris"`
}

type gateRule struct {
	Type string `json:"$type"`
	List string `json:"list,omitempty"`
}

// LimitReplies gives one of the account's top-level posts a threadgate, under
// which only the account and those whom a rule names may reply. The PDS still
// stores anyone else's reply, and the AppView hides it. Earlier replies stay.
func (a *Account) LimitReplies(post Record, allow ...ReplyRule) Record {
	defer a.server.lock()()
	rules := each(allow, func(rule ReplyRule) object { return object{"$type": rule} })
	return a.seedGate(threadgateNSID, post.URI, "allow", rules)
}

// HideReply lists a reply as hidden in the threadgate of its thread, which the
// account began. It stays in the thread, for clients to fold away, and leaves
// the account's notifications.
func (a *Account) HideReply(reply Record) Record {
	defer a.server.lock()()
	above := readContent(reply.Value).Reply
	if above == nil {
		panic(fmt.Sprintf("mockpds: %s is not a reply", reply.URI))
	}
	hidden := a.server.gate(threadgateNSID, above.Root.URI).HiddenReplies
	return a.seedGate(threadgateNSID, above.Root.URI, "hiddenReplies", append(slices.Clone(hidden), reply.URI))
}

// DisableQuotes gives one of the account's posts a postgate. The PDS still
// stores another account's quote, and the AppView shows it without the post.
func (a *Account) DisableQuotes(post Record) Record {
	defer a.server.lock()()
	return a.seedGate(postgateNSID, post.URI, "embeddingRules", []gateRule{{Type: disableRule}})
}

// seedGate sets one field of a post's gate, and keeps the others.
func (a *Account) seedGate(collection, post, field string, value any) Record {
	s := a.server
	actor, _, rkey := splitURI(post)
	if s.find(actor) != a {
		panic(fmt.Sprintf("mockpds: %s cannot gate %q", a.Handle, post))
	}
	fields := object{"post": post, "createdAt": datetime(s.stamp())}
	if old := s.byURI[a.uri(collection, rkey)]; old != nil {
		fields = must(convert[object](old.value))
	}
	fields[field] = value
	return a.seed(collection, rkey, fields)
}

// gateRecord returns a post's threadgate or postgate, or nil. The AppView
// ignores a gate whose key is not that of the post it names.
func (x index) gateRecord(collection, post string) *record {
	actor, _, rkey := splitURI(post)
	if r := x.record("at://" + actor + "/" + collection + "/" + rkey); r != nil && r.Post == post {
		return r
	}
	return nil
}

// gate returns the zero gate, which forbids nothing, for a post that has none.
func (x index) gate(collection, post string) gate {
	if r := x.gateRecord(collection, post); r != nil {
		return r.gate
	}
	return gate{}
}

func (x index) mayReply(a *Account, root string) bool {
	r := x.gateRecord(threadgateNSID, root)
	if r == nil || r.author == a || r.Allow == nil {
		return true
	}
	return slices.ContainsFunc(r.Allow, func(rule gateRule) bool {
		switch ReplyRule(rule.Type) {
		case Mentioned:
			post := x.record(root)
			return post != nil && post.mentions(a)
		case Followers:
			return x.link(a, followNSID, r.author.DID.String()) != ""
		case Following:
			return x.link(r.author, followNSID, a.DID.String()) != ""
		case listRule:
			return x.onList(a, rule.List)
		default:
			return false
		}
	})
}

func (x index) mayQuote(a *Account, post string) bool {
	r := x.gateRecord(postgateNSID, post)
	return r == nil || r.author == a || !slices.Contains(r.EmbeddingRules, gateRule{Type: disableRule})
}

// judge notes whether a new post breaks a gate. The AppView decides that once,
// as it indexes the post, so changing the gate later changes nothing.
func (x index) judge(r *record) {
	if r.collection == postNSID {
		r.breaksThreadgate = r.Reply != nil && !x.mayReply(r.author, r.Reply.Root.URI)
		r.breaksPostgate = !x.mayQuote(r.author, r.Embed.quoted())
	}
}

// threadgateView returns nil if root has no threadgate.
func (x index) threadgateView(root string) object {
	r := x.gateRecord(threadgateNSID, root)
	if r == nil {
		return nil
	}
	return object{"uri": r.uri, "cid": r.cid, "record": r.value, "lists": []object{}}
}
