package mockpds

import (
	stdjson "encoding/json"
	"slices"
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
func (s *Server) newRecord(a *Account, collection, rkey string, value map[string]any, validate *bool) (*record, error) {
	if rkey == "" {
		rkey = s.nextTID().String()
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
	var all map[string]stdjson.RawMessage
	if json.Unmarshal(value, &c) == nil || json.Unmarshal(value, &all) != nil {
		return c
	}
	for name, v := range all {
		if _, err := convert[content](object{name: v}); err != nil {
			delete(all, name)
		}
	}
	return must(convert[content](all))
}
