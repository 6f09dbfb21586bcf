package mockpds

import (
	stdjson "encoding/json"

	"github.com/go-json-experiment/json"
)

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
