// Package operation is the guard's reader and writer of the wire format: it
// takes a write request apart into operations, says what each one does, and
// puts a request together from those that were checked.
//
// It does not use indigo's typed decoders, which fold letter case, merge
// duplicate keys and drop what they do not know. The PDS does none of that.
package operation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

// The collections whose records the guards read.
const (
	Posts   = "app.bsky.feed.post"
	Reposts = "app.bsky.feed.repost"
	Likes   = "app.bsky.feed.like"
	Follows = "app.bsky.graph.follow"
	Blocks  = "app.bsky.graph.block"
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
	if o.Action != Create && o.Action != Put {
		return "", nil
	}
	data, err := atdata.UnmarshalJSON(o.Stored())
	if err != nil {
		return "", fmt.Errorf("the record is not atproto data: %w", err)
	}
	restoreLegacyBlobs(data)
	encoded, err := atdata.MarshalCBOR(data)
	if err != nil {
		return "", fmt.Errorf("the record is not atproto data: %w", err)
	}
	c, err := cid.NewPrefixV1(cid.DagCBOR, multihash.SHA2_256).Sum(encoded)
	return c.String(), err
}

// restoreLegacyBlobs gives each blob that was read from {cid, mimeType} that
// form again. A PDS hashes what it was given, but indigo would encode such a
// blob in today's form, with a size of -1.
func restoreLegacyBlobs(value any) any {
	switch v := value.(type) {
	case atdata.Blob:
		if v.Size < 0 {
			return object{"cid": v.Ref.String(), "mimeType": v.MimeType}
		}
	case object:
		for key, member := range v {
			v[key] = restoreLegacyBlobs(member)
		}
	case []any:
		for i, element := range v {
			v[i] = restoreLegacyBlobs(element)
		}
	}
	return value
}

// Points is what o costs against the account's write limits.
func (o Op) Points() int {
	switch o.Action {
	case Create:
		return 3
	case Put:
		return 2
	case Delete:
		return 1
	default:
		return 0
	}
}

// OnePerSubject reports whether o creates a like, a repost, a follow or a block.
// The PDS keeps one of each for a subject, and a second takes the first's place.
func (o Op) OnePerSubject() bool {
	return o.Action == Create && slices.Contains([]string{Likes, Reposts, Follows, Blocks}, o.Collection)
}
