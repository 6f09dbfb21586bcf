package mockpds

import (
	"fmt"
	"slices"
)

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
	hidden := a.server.stored().gate(threadgateNSID, above.Root.URI).HiddenReplies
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
