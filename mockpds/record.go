package mockpds

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

// Record is a copy of a stored record.
type Record struct {
	URI   string
	CID   string
	Value stdjson.RawMessage
}

// Text returns the text of a post, or "" for a record that has none.
func (r Record) Text() string { return r.fields().text("text") }

func (r Record) fields() (fields object) {
	_ = json.Unmarshal(r.Value, &fields) // A Record without a Value has no fields.
	return fields
}

func (r Record) ref() object { return object{"uri": must(syntax.ParseATURI(r.URI)), "cid": r.CID} }

type record struct {
	object           // its fields, in which a blob is an atdata.Blob
	author           *Account
	collection, rkey string
	uri, cid         string
	value            stdjson.RawMessage
	cbor             []byte
	blobs            []atdata.Blob
	validation       string // the validationStatus to report

	// Set by its commit.
	rev                              syntax.TID
	order                            syntax.TID // which an update keeps, as it does indexedAt
	indexedAt                        time.Time
	breaksThreadgate, breaksPostgate bool
}

func (r *record) export() Record { return Record{URI: r.uri, CID: r.cid, Value: slices.Clone(r.value)} }

// subject is the DID that is followed, blocked or listed, or the URI that is liked, reposted or blocked.
func (r *record) subject() string { return cmp.Or(r.text("subject"), r.text("subject.uri")) }

func (r *record) parent() string { return r.text("reply.parent.uri") }
func (r *record) root() string   { return cmp.Or(r.text("reply.root.uri"), r.uri) }

// quoted returns the URI of the embedded record, which is one level deeper beside media.
func (r *record) quoted() string {
	return cmp.Or(r.text("embed.record.uri"), r.text("embed.record.record.uri"))
}

func (r *record) mentions() (dids []string) {
	for _, facet := range r.children("facets") {
		for _, feature := range facet.children("features") {
			dids = append(dids, feature.text("did"))
		}
	}
	return dids
}

// newRecord encodes a record for a commit. An empty rkey gets a TID.
func (a *Account) newRecord(collection, rkey string, value object) (_ *record, err error) {
	if rkey == "" {
		rkey = a.server.nextTID().String()
	}
	if typ, ok := value["$type"]; ok && typ != collection {
		return nil, fmt.Errorf("$type must be %s", collection)
	}
	r := &record{author: a, collection: collection, rkey: rkey, uri: a.uri(collection, rkey)}
	if r.value, err = json.Marshal(value.with("$type", collection), json.Deterministic(true)); err != nil {
		return nil, err
	}
	if r.object, err = atdata.UnmarshalJSON(r.value); err != nil {
		return nil, err
	}
	if r.cbor, err = atdata.MarshalCBOR(r.object); err != nil {
		return nil, err
	}
	r.cid, r.blobs = hash(cid.DagCBOR, r.cbor).String(), atdata.ExtractBlobs(r.object)
	return r, nil
}

// validate checks a record by its lexicon, unless c says not to. Unless c says
// to, it passes a record whose lexicon is not known.
func (c *call) validate(r *record, value map[string]any) error {
	schema, known := lexicons[r.collection]
	switch wanted, said := c.input["validate"].(bool); {
	case said && !wanted:
		return nil
	case said && !known:
		return errors.New("its lexicon is not known")
	case !known:
		r.validation = "unknown"
		return nil
	}
	r.validation = "valid"
	key := isTID
	if r.collection == profileNSID {
		key = oneOf("self")
	}
	if err := key(r.rkey); err != nil {
		return fmt.Errorf("its key: %w", err)
	}
	return schema.check(value)
}

func hash(codec uint64, data []byte) cid.Cid {
	return must(cid.V1Builder{Codec: codec, MhType: multihash.SHA2_256}.Sum(data))
}

type blob struct {
	mimeType string
	data     []byte
}

func (c *call) uploadBlob() (any, error) {
	mimeType, _, err := mime.ParseMediaType(c.Header.Get("Content-Type"))
	if err != nil {
		return nil, invalid("a Content-Type is required")
	}
	data, err := c.inflate(maxBlob)
	if err != nil {
		return nil, err
	}
	// A format that shows in the bytes outranks the declared one.
	if seen := http.DetectContentType(data); !strings.HasPrefix(seen, "text/") && seen != "application/octet-stream" {
		mimeType = seen
	}
	if header, _, _ := bytes.Cut(data, []byte("IDAT")); mimeType == "image/png" && bytes.Contains(header, []byte("acTL")) {
		mimeType = "image/apng" // net/http does not tell an animation from a still.
	}
	id := hash(cid.Raw, data).String()
	if c.account.blobs[id] == nil {
		c.account.blobs[id] = &blob{mimeType, data}
	}
	return object{"blob": object{"$type": "blob", "ref": object{"$link": id}, "mimeType": mimeType, "size": len(data)}}, nil
}

// getBlob serves a blob only while a record refers to it.
func (c *call) getBlob() (any, error) {
	a, id := c.find(c.text("did")), c.text("cid")
	if a == nil {
		return nil, badRequest("RepoNotFound", "Could not find repo: %s", c.text("did"))
	}
	if !a.usesBlob(id) {
		return nil, invalid("Blob not found")
	}
	return a.blobs[id], nil
}

func (a *Account) usesBlob(id string) bool { return len(a.server.byTopic[topic{withBlob, a, id}]) > 0 }

func (a *Account) checkBlobs(r *record) error {
	for _, ref := range r.blobs {
		switch b := a.blobs[ref.Ref.String()]; {
		case ref.Size < 0:
			return invalid("blob %s is in the legacy format", ref.Ref)
		case b == nil:
			return badRequest("BlobNotFound", "blob %s was not uploaded", ref.Ref)
		case b.mimeType != ref.MimeType:
			return badRequest("InvalidMimeType", "blob %s is %s", ref.Ref, b.mimeType)
		case int64(len(b.data)) != ref.Size:
			return badRequest("InvalidSize", "blob %s is %d bytes", ref.Ref, len(b.data))
		}
	}
	return nil
}

// DropUnusedBlobs deletes every uploaded blob that no record names, as a PDS
// does after a while. A write that then names one answers 400 BlobNotFound.
func (s *Server) DropUnusedBlobs() {
	defer s.lock()()
	for _, a := range s.accounts {
		maps.DeleteFunc(a.blobs, func(id string, _ *blob) bool { return !a.usesBlob(id) })
	}
}
