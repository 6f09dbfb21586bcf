package operation

import (
	"bytes"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Unpinned returns the posts that w points at without a CID. The library drafts
// such a reference when the post is too new for the AppView to show.
func Unpinned(w batchctx.Write) (uris []syntax.ATURI) {
	if w.Whole {
		return nil
	}
	for _, ref := range refs(&w) {
		if ref.URI != "" && ref.CID == "" {
			uris = append(uris, ref.URI)
		}
	}
	return uris
}

// Pinned returns o with its references to post completed.
func (o Op) Pinned(post *batchctx.Fetched) Op {
	record := o.decode()
	pin := func(ref object, to batchctx.Ref) {
		if ref["uri"] == post.Ref.URI.String() && ref["cid"] == "" {
			ref["uri"], ref["cid"] = to.URI.String(), to.CID
		}
	}
	// An unseen parent stood in for its thread's root, and may turn out to be a reply.
	if root := member(record, "reply", "root"); post.Root.URI != "" {
		pin(root, post.Root)
	} else {
		pin(root, post.Ref)
	}
	for _, ref := range append(keyedRefs(record), member(record, "reply", "parent")) {
		pin(ref, post.Ref)
	}
	o.Record = encode(record)
	return o
}

// WithoutPins returns o as it would have been drafted before the post that it
// reposts or quotes could be seen.
func (o Op) WithoutPins() Op {
	record := o.decode()
	for _, ref := range keyedRefs(record) {
		if ref["cid"] != nil {
			ref["cid"] = ""
			o.Record = encode(record)
		}
	}
	return o
}

// keyedRefs returns the places of the references whose CID is part of a key.
func keyedRefs(record object) []object {
	return []object{member(record, "subject"), member(record, "embed", "record"), member(record, "embed", "record", "record")}
}

// member returns the object at a path in record, or nil.
func member(record object, path ...string) object {
	for _, name := range path {
		record, _ = record[name].(object)
	}
	return record
}

// LacksCID is a quick test of whether a canonical record may have a reference with
// no CID. Matching a request makes it for every pair of operation and item.
func LacksCID(record []byte) bool { return bytes.Contains(record, []byte(`"cid":""`)) }
