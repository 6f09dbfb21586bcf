// Package operation is the guard's reader and writer of the wire format: it
// takes a write request apart into operations, says what each one does, and
// puts a request together from those that were checked.
//
// It does not use indigo's typed decoders, which fold letter case, merge
// duplicate keys and drop what they do not know. The PDS does none of that.
package operation

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

	"github.com/bskyguard/bskyguard/batchctx"
)

// The collections whose records the guards read.
const (
	Posts       = "app.bsky.feed.post"
	Reposts     = "app.bsky.feed.repost"
	Likes       = "app.bsky.feed.like"
	Follows     = "app.bsky.graph.follow"
	Blocks      = "app.bsky.graph.block"
	Profiles    = "app.bsky.actor.profile"
	Statuses    = "app.bsky.actor.status" // that an account is live
	Threadgates = "app.bsky.feed.threadgate"
	Postgates   = "app.bsky.feed.postgate"
)

// Action is what an operation asks the server to do.
type Action string

// The actions.
const (
	Create  Action = "create"
	Put     Action = "put"
	Delete  Action = "delete"
	Message Action = "message"
)

// An Op is one record write or one message. It is part of the ledger's format.
// Its Record and Handles are never changed in place, so copies may share them.
type Op struct {
	Action     Action         `json:"action"`
	Collection string         `json:"collection,omitempty"`
	RKey       string         `json:"rkey,omitempty"`
	Convo      string         `json:"convo,omitempty"`
	Record     jsontext.Value `json:"record,omitzero"` // as [Canonical] returns it

	// Handles holds the DID of each handle in the record's URIs.
	Handles map[syntax.Handle]syntax.DID `json:"handles,omitempty"`
	// Erased is set if the record is only what [Op.Erase] leaves.
	Erased bool `json:"erased,omitzero"`
}

// Validate checks the names of the place that o writes to.
func (o Op) Validate() error {
	if o.Action == Message {
		if o.Convo == "" {
			return errors.New("a message needs a conversation ID")
		}
		return nil
	}
	if _, err := syntax.ParseNSID(o.Collection); err != nil {
		return fmt.Errorf("collection %q: %w", o.Collection, err)
	}
	if o.Action == Create && o.RKey == "" {
		return nil
	}
	if _, err := syntax.ParseRecordKey(o.RKey); err != nil {
		return fmt.Errorf("rkey %q: %w", o.RKey, err)
	}
	return nil
}

// URI is where o writes in account's repo, or "" if it has no rkey.
func (o Op) URI(account syntax.DID) syntax.ATURI {
	if o.RKey == "" {
		return ""
	}
	return syntax.ATURI("at://" + account.String() + "/" + o.Collection + "/" + o.RKey)
}

// CID is the CID that the PDS will give o's record, or "" if it stores none.
func (o Op) CID() (string, error) {
	data, err := o.data()
	if data == nil {
		return "", err
	}
	encoded, err := atdata.MarshalCBOR(data)
	if err != nil {
		return "", fmt.Errorf("encoding the record: %w", err)
	}
	c, err := cid.NewPrefixV1(cid.DagCBOR, multihash.SHA2_256).Sum(encoded)
	return c.String(), err
}

// data returns o's record as the PDS will read it, or nil if it stores none.
func (o Op) data() (object, error) {
	if o.Action != Create && o.Action != Put {
		return nil, nil
	}
	data, err := atdata.UnmarshalJSON(o.Stored())
	if err != nil {
		return nil, fmt.Errorf("the record is not atproto data: %w", err)
	}
	return data, nil
}

// Points is what o costs against the account's write limits.
func (o Op) Points() int { return points[o.Action] }

var points = map[Action]int{Create: 3, Put: 2, Delete: 1}

// IsNewPost reports whether o creates a post, whether or not that is a reply.
func (o Op) IsNewPost() bool { return o.Action == Create && o.Collection == Posts }

// IsTopLevelPost reports whether o creates a post that is no reply.
func (o Op) IsTopLevelPost() bool { return o.IsNewPost() && o.decode()["reply"] == nil }

// IsProfile reports whether o puts the account's profile.
func (o Op) IsProfile() bool {
	return o.Action == Put && o.Collection == Profiles && o.RKey == "self"
}

// HasText reports whether a write of that kind is words for someone to read: a
// post, a reply or a message.
func HasText(kind batchctx.Kind) bool {
	return kind == batchctx.KindPost || kind == batchctx.KindReply || kind == batchctx.KindMessage
}

// OnePerSubject reports whether o creates a like, a repost, a follow or a block.
// The PDS keeps one of each for a subject, and a second takes the first's place.
func (o Op) OnePerSubject() bool {
	return o.Action == Create && slices.Contains([]string{Likes, Reposts, Follows, Blocks}, o.Collection)
}

// ChangedURI returns the address that o puts or deletes, or "".
func (o Op) ChangedURI(account syntax.DID) syntax.ATURI {
	if o.Action != Put && o.Action != Delete {
		return ""
	}
	return o.URI(account)
}

// Limits on what is read, each at or above the platform's own.
const (
	MaxBytes = 2 << 20 // of a request body, or of one record
	MaxDepth = 2000    // of JSON nesting
	MaxOps   = 200     // in a request or a batch
)

// object is a JSON object of any lexicon.
type object = map[string]any

// member returns what lies at a path of field names under value, or zero if no T does.
func member[T any](value any, path ...string) T {
	for _, name := range path {
		in, _ := value.(object)
		value = in[name]
	}
	found, _ := value.(T)
	return found
}

// isEmpty reports whether a field is, to a reader, the same as an absent one.
func isEmpty(value any) bool {
	list, isList := value.([]any)
	return value == nil || isList && len(list) == 0
}

// Canonical returns a record of collection, or a message if collection is "",
// with sorted keys and its $type filled in as the PDS would. It rejects what
// two JSON readers could disagree about.
func Canonical(collection string, data []byte) (jsontext.Value, error) {
	if err := checkJSON(data); err != nil {
		return nil, err
	}
	return canonical(collection, data)
}

// canonical is Canonical for data that has passed checkJSON.
func canonical(collection string, data []byte) (jsontext.Value, error) {
	var record object
	if json.Unmarshal(data, &record) != nil || record == nil {
		return nil, errors.New("the record is not a JSON object")
	}
	if err := checkKeys(record, collection == "" || strings.HasPrefix(collection, "app.bsky.")); err != nil {
		return nil, err
	}
	if collection != "" {
		if t := record["$type"]; t != nil && t != "" && t != collection {
			return nil, fmt.Errorf("the record's $type is %q, but its collection is %q", t, collection)
		}
		record["$type"] = collection
	}
	return encode(record), nil
}

// checkJSON rejects duplicate keys, invalid UTF-8 and input past the limits.
func checkJSON(data []byte) error {
	if len(data) > MaxBytes {
		return fmt.Errorf("it is over the limit of %d bytes", MaxBytes)
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	for dec.StackDepth() <= MaxDepth {
		if _, err := dec.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("it is not unambiguous JSON: %w", err)
		}
	}
	return fmt.Errorf("its JSON nests deeper than the limit of %d", MaxDepth)
}

// checkKeys rejects, at any depth, the key "__proto__", which a PDS written in
// JavaScript may not read as an ordinary key. If fold is set it also rejects keys
// that differ only in case, which Go's usual decoder takes for one key and the PDS
// for two. That is for Bluesky's lexicons alone: others may have a use for them.
func checkKeys(value any, fold bool) error {
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			if err := checkKeys(element, fold); err != nil {
				return err
			}
		}
	case object:
		seen := make(map[string]string, len(v))
		for key, field := range v {
			if key == "__proto__" {
				return errors.New(`it has the key "__proto__"`)
			}
			folded := strings.ToLower(key)
			if other, ok := seen[folded]; ok && fold {
				return fmt.Errorf("the keys %q and %q differ only in case", min(key, other), max(key, other))
			}
			seen[folded] = key
			if err := checkKeys(field, fold); err != nil {
				return err
			}
		}
	}
	return nil
}

// decode returns a private copy of o's record, which is empty for a delete.
func (o Op) decode() object {
	record := object{}
	_ = json.Unmarshal(o.Record, &record) // Canonical made it, or there is none.
	return record
}

// encode returns record as JSON with sorted keys. It has no error to return,
// because every record was decoded from JSON.
func encode(record object) jsontext.Value {
	data, _ := json.Marshal(record, json.Deterministic(true))
	return data
}

// Stored returns o's record as it is sent. That is the record itself, except that a
// profile says "remove this field" with a null, or with "" in place of a picture.
// The guards need to see those, and the PDS would reject them.
func (o Op) Stored() jsontext.Value {
	if o.Collection != Profiles || o.Record == nil {
		return o.Record
	}
	record := o.decode()
	maps.DeleteFunc(record, func(field string, value any) bool {
		return value == nil || value == "" && (field == "avatar" || field == "banner")
	})
	return encode(record)
}

// Stored returns r with each record as [Op.Stored] returns it, for the server. A
// request that has yet to pass the guards must keep its nulls.
func (r Request) Stored() Request {
	r.Ops = slices.Clone(r.Ops)
	for i, op := range r.Ops {
		r.Ops[i].Record = op.Stored()
	}
	return r
}
