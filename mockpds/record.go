package mockpds

import (
	"bytes"
	stdjson "encoding/json"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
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
func (r Record) Text() string { return readContent(r.Value).Text }

type record struct {
	content
	author                           *Account
	collection, rkey                 string
	uri, cid                         string
	value                            stdjson.RawMessage
	cbor                             []byte
	rev                              syntax.TID // of the commit that stored it
	blobs                            []atdata.Blob
	validation                       string     // the validationStatus to report
	order                            syntax.TID // of its first commit
	indexedAt                        time.Time
	breaksThreadgate, breaksPostgate bool
}

func (r *record) export() Record { return Record{URI: r.uri, CID: r.cid, Value: slices.Clone(r.value)} }

// newRecord prepares a record for a commit. An empty rkey gets a TID. A nil
// validate checks the record only if its lexicon is known.
func (a *Account) newRecord(collection, rkey string, value map[string]any, validate *bool) (*record, error) {
	if rkey == "" {
		rkey = a.server.nextTID().String()
	}
	if typ, ok := value["$type"]; ok && typ != collection {
		return nil, invalid("$type must be %s", collection)
	}
	value["$type"] = collection
	r := &record{author: a, collection: collection, rkey: rkey, uri: a.uri(collection, rkey)}
	var err error
	if r.validation, err = validateRecord(collection, rkey, value, validate); err != nil {
		return nil, err
	}
	if err := r.encode(value); err != nil {
		return nil, invalid("invalid record: %v", err)
	}
	return r, nil
}

func validateRecord(collection, rkey string, value map[string]any, validate *bool) (status string, err error) {
	key, schema := lexicon(collection)
	switch {
	case validate != nil && !*validate:
		return "", nil
	case schema == nil && validate != nil:
		return "", invalid("no lexicon for %s", collection)
	case schema == nil:
		return "unknown", nil
	}
	if err := key(rkey); err != nil {
		return "", invalid("invalid record key for %s: %v", collection, err)
	}
	if err := schema.check(value); err != nil {
		return "", invalid("invalid %s record: %v", collection, err)
	}
	return "valid", nil
}

func (r *record) encode(value map[string]any) (err error) {
	if r.value, err = json.Marshal(value, json.Deterministic(true)); err != nil {
		return err
	}
	data, err := atdata.UnmarshalJSON(r.value)
	if err != nil {
		return err
	}
	cbor, err := atdata.MarshalCBOR(data)
	if err != nil {
		return err
	}
	r.cbor = cbor
	r.cid, r.blobs, r.content = hash(cid.DagCBOR, cbor), atdata.ExtractBlobs(data), readContent(r.value)
	return nil
}

func hash(codec uint64, data []byte) string {
	return must(cid.V1Builder{Codec: codec, MhType: multihash.SHA2_256}.Sum(data)).String()
}

// content is what the server reads in a record of any collection.
type content struct {
	gate
	Text   string    `json:"text"`
	Reply  *replyRef `json:"reply"`
	Embed  *embed    `json:"embed"`
	Facets []struct {
		Features []struct {
			DID string `json:"did"`
		} `json:"features"`
	} `json:"facets"`
	Labels struct {
		Values []selfLabel `json:"values"`
	} `json:"labels"`
	Subject     subject `json:"subject"`
	List        string  `json:"list"`
	DisplayName string  `json:"displayName"`
	Description string  `json:"description"`
}

type ref struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
}

type replyRef struct {
	Root   ref `json:"root"`
	Parent ref `json:"parent"`
}

type selfLabel struct {
	Val string `json:"val"`
}

// subject is the DID that is followed, blocked or listed, or the URI that is liked, reposted or blocked.
type subject string

func (s *subject) UnmarshalJSON(data []byte) error {
	var r ref
	if json.Unmarshal(data, &r) == nil {
		*s = subject(r.URI)
		return nil
	}
	return json.Unmarshal(data, (*string)(s))
}

// readContent leaves out any field of the wrong shape: a record that was not
// validated may hold anything.
func readContent(value []byte) (c content) {
	_ = json.Unmarshal(value, &c, jsonv1.ReportErrorsWithLegacySemantics(true)) // That option goes on after such a field.
	return c
}

type blob struct {
	mimeType string
	data     []byte
}

func (c *call) uploadBlob() (any, error) {
	mimeType, _, err := mime.ParseMediaType(c.header.Get("Content-Type"))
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
	id := hash(cid.Raw, data)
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
	if !c.usesBlob(a, id) {
		return nil, invalid("Blob not found")
	}
	return a.blobs[id], nil
}

func (s *Server) usesBlob(a *Account, id string) bool {
	return slices.ContainsFunc(s.records, func(r *record) bool {
		return r.author == a && slices.ContainsFunc(r.blobs, func(b atdata.Blob) bool { return b.Ref.String() == id })
	})
}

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
		maps.DeleteFunc(a.blobs, func(id string, _ *blob) bool { return !s.usesBlob(a, id) })
	}
}

// releaseBlobs deletes the blobs that only the released records named.
func (s *Server) releaseBlobs(released []*record) {
	for _, r := range released {
		for _, b := range r.blobs {
			if id := b.Ref.String(); !s.usesBlob(r.author, id) {
				delete(r.author.blobs, id)
			}
		}
	}
}
