package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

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
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %s", account, o.Action, o.Collection, rkey, o.Convo, encode(o.sealedFields(account))))
	return hex.EncodeToString(sum[:16])
}

// Differences names the fields, or other parts, that give o and other different
// keys. It is for telling a user why a request matches no sealed item.
func (o Op) Differences(other Op, account syntax.DID) []string {
	switch {
	case o.Action != other.Action || o.Collection != other.Collection:
		return []string{"kind"}
	case o.Convo != other.Convo:
		return []string{"conversation"}
	case o.Action != Create && o.RKey != other.RKey:
		return []string{"rkey"}
	}
	a, b := o.sealedFields(account), other.sealedFields(account)
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(field string) bool {
		return reflect.DeepEqual(a[field], b[field])
	})
}

// sealedFields returns the part of o's record that a seal fixes, and that its key
// is therefore made from. The fields that it adds, such as "subject URI", are
// hashed by name too, so they must not be renamed.
func (o Op) sealedFields(account syntax.DID) object {
	record := o.decode()
	delete(record, "createdAt")
	delete(record, "$type")
	w := o.Read(account)
	switch w.Kind {
	case batchctx.KindRepost, batchctx.KindLike:
		dropMembers(record, "subject", "$type", "uri", "cid")
		record["subject URI"], record["subject CID"] = w.Subject.URI, w.Subject.CID
	case batchctx.KindReply:
		dropMembers(record, "reply", "$type", "root", "parent")
		record["parent"] = w.Parent.URI
		fallthrough
	case batchctx.KindPost, batchctx.KindMessage:
		delete(record, "langs")
		// A facet counts only if it says more than the text under it, as a link to
		// some other address does.
		var hidden []any
		for i, f := range member[[]any](record, "facets") {
			if slices.ContainsFunc(w.Facets, func(f batchctx.Facet) bool { return f.Index == i && !richtext.IsMarkup(w.Text, f) }) {
				hidden = append(hidden, f)
			}
		}
		record["facets"] = hidden
	default:
		return record
	}
	maps.DeleteFunc(record, func(_ string, value any) bool { return isEmpty(value) })
	return record
}

// dropMembers removes the known members of record[field], and the field itself
// if that leaves nothing. Whatever else is in there still counts toward the key.
func dropMembers(record object, field string, known ...string) {
	inner, _ := record[field].(object)
	for _, name := range known {
		delete(inner, name)
	}
	if len(inner) == 0 {
		delete(record, field)
	}
}

// ContentKey is the same for two posts or messages that say the same thing in the
// same place: one text, whatever its letter case and spacing, with one embed, under
// one parent or in one conversation. It is "" for any other write.
//
// It is looser than [Op.Key], which says whether two requests are one write.
func ContentKey(w batchctx.Write) string {
	if !HasText(w.Kind) {
		return ""
	}
	record := Op{Record: []byte(w.Record)}.decode()
	shown := object{"embed": record["embed"], "replyTo": record["replyTo"]}
	if w.Card.URI != "" {
		// A page's title and thumbnail can change between two runs of a job.
		shown["embed"] = []string{w.Card.URI, w.Quote.URI.String()}
	}
	var hiddenLinks []string
	for _, f := range w.Facets {
		if f.Link != "" && !richtext.IsMarkup(w.Text, f) {
			hiddenLinks = append(hiddenLinks, f.Link)
		}
	}
	text := strings.ToLower(strings.Join(strings.Fields(w.Text), " "))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %s", w.Convo, w.Parent.URI, text, hiddenLinks, encode(shown)))
	return hex.EncodeToString(sum[:16])
}

// ContentKey is the function [ContentKey] of o, or "" if its text was erased.
func (o Op) ContentKey(account syntax.DID) string {
	if o.Erased {
		return ""
	}
	return ContentKey(o.Read(account))
}
