package operation

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

const (
	linkFeature    = "app.bsky.richtext.facet#link"
	tagFeature     = "app.bsky.richtext.facet#tag"
	mentionFeature = "app.bsky.richtext.facet#mention"
)

// text is what guards read of a post or a message.
type text struct {
	Text   string  `json:"text"`
	Facets []facet `json:"facets,omitempty"`
	Reply  *reply  `json:"reply,omitempty"`
	Embed  *embed  `json:"embed,omitempty"`
}

type reply struct {
	Root   link `json:"root"`
	Parent link `json:"parent"`
}

// A link is a strong ref whose URI is not parsed. Parsing one takes longer than
// reading the rest of the record, so only Check does it.
type link struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
}

func linkTo(ref batchctx.Ref) link { return link{ref.URI.String(), ref.CID} }

func (l link) ref() batchctx.Ref { return batchctx.Ref{URI: syntax.ATURI(l.URI), CID: l.CID} }

type facet struct {
	Index struct {
		Start int `json:"byteStart"`
		End   int `json:"byteEnd"`
	} `json:"index"`
	Features []feature `json:"features"`
}

type feature struct {
	Type string `json:"$type"`
	URI  string `json:"uri,omitempty"`
	Tag  string `json:"tag,omitempty"`
	DID  string `json:"did,omitempty"`
}
