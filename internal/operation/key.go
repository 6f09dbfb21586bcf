package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// Key identifies everything that a reader would see of o. Two operations have
// the same key if they differ only in createdAt, the rkey of a create, langs,
// the reply root, and facets that mark up what the text already says.
//
// Keys are stored in the ledger, so the way they are made must never change.
func (o Op) Key(account syntax.DID) string {
	rkey := o.RKey
	if o.Action == Create {
		rkey = ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %s", account, o.Action, o.Collection, rkey, o.Convo, encode(o.essence(account))))
	return hex.EncodeToString(sum[:16])
}

// Differences names what gives o and other different keys.
func (o Op) Differences(other Op, account syntax.DID) []string {
	switch {
	case o.Action != other.Action || o.Collection != other.Collection:
		return []string{"kind"}
	case o.Convo != other.Convo:
		return []string{"conversation"}
	case o.Action != Create && o.RKey != other.RKey:
		return []string{"rkey"}
	}
	a, b := o.essence(account), other.essence(account)
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(field string) bool {
		return reflect.DeepEqual(a[field], b[field])
	})
}

// essence is the record less what a seal leaves open.
func (o Op) essence(account syntax.DID) object {
	record := o.decode()
	delete(record, "createdAt")
	delete(record, "$type")
	w := o.Read(account)
	switch w.Kind {
	case batchctx.KindRepost, batchctx.KindLike:
		lift(record, "subject", "$type", "uri", "cid")
		record["subject URI"], record["subject CID"] = w.Subject.URI, w.Subject.CID
	case batchctx.KindReply:
		lift(record, "reply", "$type", "root", "parent")
		record["parent"] = w.Parent.URI
		fallthrough
	case batchctx.KindPost, batchctx.KindMessage:
		delete(record, "langs")
		facets, _ := record["facets"].([]any)
		var hidden []any
		for i, f := range facets {
			if slices.ContainsFunc(w.Facets, func(f batchctx.Facet) bool { return f.Index == i && !richtext.IsMarkup(w.Text, f) }) {
				hidden = append(hidden, f)
			}
		}
		record["facets"] = hidden
	default:
		return record
	}
	maps.DeleteFunc(record, func(_ string, v any) bool {
		list, ok := v.([]any)
		return v == nil || ok && len(list) == 0
	})
	return record
}

// lift removes the known members of record[field], and the field itself if
// that leaves nothing. Whatever else is in there still counts toward the key.
func lift(record object, field string, known ...string) {
	inner, _ := record[field].(object)
	for _, name := range known {
		delete(inner, name)
	}
	if len(inner) == 0 {
		delete(record, field)
	}
}
