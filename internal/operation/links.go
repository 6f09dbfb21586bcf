package operation

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Moves maps the URI that a record was planned under to where it really is.
type Moves map[syntax.ATURI]batchctx.Ref

// Relinked returns o with each reference to a record in moves pointing at where that
// really is: a reply's parent and root, a quote, a subject, a pin or a gate's post.
func (o Op) Relinked(moves Moves) Op {
	if len(moves) == 0 {
		return o
	}
	record, changed := o.decode(), false
	eachLink(record, func(in object, field string, uri syntax.ATURI) {
		to, ok := moves[uri]
		if !ok {
			return
		}
		in[field], changed = to.URI.String(), true
		if _, isStrong := in["cid"]; isStrong && field == "uri" {
			in["cid"] = to.CID
		}
	})
	if changed {
		o.Record = encode(record)
	}
	return o
}

// OwnLinks returns the account's own records that o names, each with the CID that o
// gives it, if any.
func (o Op) OwnLinks(account syntax.DID) Moves { return o.links("at://" + account.String() + "/") }

func (o Op) links(prefix string) Moves {
	if !bytes.Contains(o.Record, []byte(prefix)) {
		return nil
	}
	links := Moves{}
	eachLink(o.decode(), func(in object, field string, uri syntax.ATURI) {
		if !strings.HasPrefix(uri.String(), prefix) || links[uri].CID != "" {
			return
		}
		ref := batchctx.Ref{URI: uri}
		if field == "uri" {
			ref.CID, _ = in["cid"].(string)
		}
		links[uri] = ref
	})
	return links
}

// eachLink visits every field under value that holds an AT-URI, other than a text.
func eachLink(value any, visit func(in object, field string, uri syntax.ATURI)) {
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			eachLink(element, visit)
		}
	case object:
		for field, inner := range v {
			if uri, _ := inner.(string); field != "text" && strings.HasPrefix(uri, "at://") {
				visit(v, field, syntax.ATURI(uri))
			}
			eachLink(inner, visit)
		}
	}
}

// NewThreadgate returns the creation of the gate that lets only some people reply to
// post. rules are the names of the lexicon's rules, such as "mentionRule".
func NewThreadgate(post syntax.ATURI, rules []string) Op {
	allow := []object{}
	for _, rule := range rules {
		allow = append(allow, object{"$type": Threadgates + "#" + rule})
	}
	record := object{"$type": Threadgates, "post": post, "allow": allow}
	return Op{Action: Create, Collection: Threadgates, RKey: post.RecordKey().String(), Record: encode(record)}
}

// RestrictedPost returns the post whose replies or quotes o limits, if o is a gate that
// does nothing else, such as hide a reply. Otherwise it returns "".
func (o Op) RestrictedPost(account syntax.DID) syntax.ATURI {
	if o.Action == Delete || o.Collection != Threadgates && o.Collection != Postgates {
		return ""
	}
	record, post := o.decode(), Op{Collection: Posts, RKey: o.RKey}.URI(account)
	for field, value := range record {
		if !isEmpty(value) && !slices.Contains([]string{"$type", "post", "createdAt", "allow", "embeddingRules"}, field) {
			return ""
		}
	}
	if record["post"] != post.String() {
		return ""
	}
	return post
}

// OnlyPins reports whether the pinned post is all that the put o changes in the
// profile stored, which is nil if there is none.
func (o Op) OnlyPins(stored []byte) bool {
	before, after := Op{Record: stored}.decode(), o.decode()
	changesPin := !reflect.DeepEqual(before["pinnedPost"], after["pinnedPost"])
	for _, field := range []string{"pinnedPost", "$type", "createdAt"} {
		delete(before, field)
		delete(after, field)
	}
	return changesPin && reflect.DeepEqual(before, after)
}

// PinnedOn returns the put of the profile stored, which may be nil, with o's pinned post.
func (o Op) PinnedOn(stored []byte) Op {
	record := Op{Record: stored}.decode()
	record["$type"], record["pinnedPost"] = o.Collection, o.decode()["pinnedPost"]
	if record["pinnedPost"] == nil {
		delete(record, "pinnedPost")
	}
	o.Record = encode(record)
	return o
}

// Incomplete returns the posts that o points at without a CID. The library drafts such
// a reference when the post is too new for the AppView to show.
func (o Op) Incomplete(account syntax.DID) (uris []syntax.ATURI) {
	if !bytes.Contains(o.Record, []byte(`"cid":""`)) {
		return nil // Matching a request asks this for every pair of operation and item.
	}
	for _, ref := range Refs(new(o.Read(account))) {
		if ref.URI != "" && ref.CID == "" {
			uris = append(uris, ref.URI)
		}
	}
	return uris
}

// CompletedBy returns o with its references to post filled in.
func (o Op) CompletedBy(post *batchctx.Fetched) Op {
	record := o.decode()
	// An unseen parent stood in for its thread's root, and may turn out to be a reply.
	if root := member[object](record, "reply", "root"); root["uri"] == post.Ref.URI.String() && post.Root.URI != "" {
		root["uri"], root["cid"] = post.Root.URI.String(), post.Root.CID
		o.Record = encode(record)
	}
	return o.Relinked(Moves{post.Ref.URI: post.Ref})
}

// CompletedLike returns o with each CID that it lacks taken from other.
func (o Op) CompletedLike(other Op, account syntax.DID) Op {
	for _, uri := range o.Incomplete(account) {
		o = o.Relinked(Moves{uri: {URI: uri, CID: other.links(uri.String())[uri].CID}})
	}
	return o
}
