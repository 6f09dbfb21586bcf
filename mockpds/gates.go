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

// LimitReplies gives one of the account's top-level posts a threadgate, under
// which only the account and those whom a rule names may reply. The PDS still
// stores anyone else's reply, and the AppView hides it. Earlier replies stay.
func (a *Account) LimitReplies(post Record, allow ...ReplyRule) Record {
	return a.seedGate(threadgateNSID, post.URI, func(gate object) {
		gate["allow"] = each(allow, func(rule ReplyRule) object { return object{"$type": rule} })
	})
}

// HideReply lists a reply as hidden in the threadgate of its thread, which the
// account began. It stays in the thread, for clients to fold away, and leaves
// the account's notifications.
func (a *Account) HideReply(reply Record) Record {
	return a.seedGate(threadgateNSID, reply.fields().text("reply.root.uri"), func(gate object) {
		gate["hiddenReplies"] = append(field[[]any](gate, "hiddenReplies"), reply.URI)
	})
}

// DisableQuotes gives one of the account's posts a postgate. The PDS still
// stores another account's quote, and the AppView shows it without the post.
func (a *Account) DisableQuotes(post Record) Record {
	return a.seedGate(postgateNSID, post.URI, func(gate object) { gate["embeddingRules"] = []object{{"$type": disableRule}} })
}

// seedGate changes a post's gate, which it makes if need be.
func (a *Account) seedGate(collection, post string, change func(gate object)) Record {
	defer a.server.lock()()
	actor, _, rkey := splitURI(post)
	if a.server.find(actor) != a {
		panic(fmt.Sprintf("mockpds: %s cannot gate %q", a.Handle, post))
	}
	gate := a.stored(collection, rkey).with("post", post).with("createdAt", datetime(a.server.stamp()))
	change(gate)
	return a.seed(collection, rkey, gate)
}

// gate returns a post's threadgate or postgate, or nil. The AppView ignores a
// gate whose key is not that of the post it names.
func (x index) gate(collection, post string) *record {
	actor, _, rkey := splitURI(post)
	if r := x.record("at://" + actor + "/" + collection + "/" + rkey); r != nil && r.text("post") == post {
		return r
	}
	return nil
}

func (x index) mayReply(a *Account, root string) bool {
	gate := x.gate(threadgateNSID, root)
	// No list of rules allows everyone, and an empty list nobody.
	if gate == nil || gate.author == a || gate.object["allow"] == nil {
		return true
	}
	return slices.ContainsFunc(gate.children("allow"), func(rule object) bool {
		switch ReplyRule(rule.text("$type")) {
		case Mentioned:
			post := x.record(root)
			return post != nil && slices.Contains(post.mentions(), a.DID.String())
		case Followers:
			return x.link(a, followNSID, gate.author.DID.String()) != ""
		case Following:
			return x.link(gate.author, followNSID, a.DID.String()) != ""
		case listRule:
			return x.onList(a, rule.text("list"))
		default:
			return false
		}
	})
}

func (x index) mayQuote(a *Account, post string) bool {
	gate := x.gate(postgateNSID, post)
	disables := func(rule object) bool { return rule.text("$type") == disableRule }
	return gate == nil || gate.author == a || !slices.ContainsFunc(gate.children("embeddingRules"), disables)
}

// judge notes whether a new post breaks a gate. The AppView decides that once,
// as it indexes the post, so changing the gate later changes nothing.
func (x index) judge(r *record) {
	x.hidden = nil // A gate binds even while it lags.
	r.breaksThreadgate = r.parent() != "" && !x.mayReply(r.author, r.root())
	r.breaksPostgate = r.quoted() != "" && !x.mayQuote(r.author, r.quoted())
}

// threadgateView returns nil if root has no threadgate.
func (x index) threadgateView(root string) object {
	gate := x.gate(threadgateNSID, root)
	if gate == nil {
		return nil
	}
	return object{"uri": gate.uri, "cid": gate.cid, "record": gate.value, "lists": []object{}}
}
