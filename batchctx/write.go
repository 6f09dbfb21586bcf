package batchctx

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Kind is what a write does. It is read from the record and its collection,
// whichever procedure carries them.
type Kind string

// The kinds of write. Later releases may tell more kinds from KindRecord.
const (
	KindPost    Kind = "post"
	KindReply   Kind = "reply"
	KindRepost  Kind = "repost"
	KindLike    Kind = "like"
	KindFollow  Kind = "follow"
	KindMessage Kind = "message"
	KindDelete  Kind = "delete"
	KindRecord  Kind = "record"
)

// A Write is an item as guards see it, read from the bytes that are to be
// sent. It has no labels, so that no guard can filter by one. Fields that do
// not apply to its Kind are zero.
type Write struct {
	Index      int // the item's place in its batch, from 0
	Kind       Kind
	Collection string
	URI        syntax.ATURI    // where the record is or will be stored
	Record     json.RawMessage // the whole record or message

	Text    string
	Facets  []Facet
	Parent  Ref     // of a reply
	Root    Ref     // of a reply
	Quote   Ref     // the record that a post or message embeds; its URI names its author
	Card    Card    // of a post
	Images  []Image // of a post
	Video   Video   // of a post
	Subject Ref     // of a repost or like; of a follow, the account
	Via     Ref     // the repost or starter pack through which a like, repost or follow was made
	Convo   string  // of a message

	// Addressed is true of a reply to someone else and of a message.
	Addressed bool
	// Whole is true if the agent supplied the record, and false if the
	// library built it from a text or a target.
	Whole bool
	// Sent is true of an item that went out earlier, or may have. It is
	// there so that a guard can judge the batch as a whole.
	Sent bool
	// AllowBot is the reason given to [Item.AllowBot].
	AllowBot string
	// SendAt is the time given to [Item.SendAt].
	SendAt time.Time

	_ struct{}
}

// String names the write as refusals do, counting from 1: "reply 2".
func (w Write) String() string { return fmt.Sprintf("%s %d", w.Kind, w.Index+1) }

// A Ref points at one version of a record. In a [Write], a handle in the URI
// has been replaced by its DID.
type Ref struct {
	URI syntax.ATURI `json:"uri"`
	CID string       `json:"cid"`
}

// A Card is the preview of a link, beneath a post's text.
type Card struct {
	URI, Title, Description string

	_ struct{}
}

// An Image is one picture in a post.
type Image struct {
	CID string // of the file
	Alt string

	_ struct{}
}

// A Video is the film in a post.
type Video struct {
	CID string // of the file; "" if the post has none
	Alt string

	_ struct{}
}

// A Facet is one feature of rich text, over the bytes [Start, End) of a text.
// At most one of Link, Tag and Mention is set.
type Facet struct {
	Index      int // the place in the record's facets, from 0
	Start, End int
	Link       string
	Tag        string
	Mention    string // a DID, if the facet is well formed

	_ struct{}
}

// Links returns the addresses that w's links and card lead to, sorted and each once.
func (w Write) Links() []string {
	links := []string{w.Card.URI}
	for _, f := range w.Facets {
		links = append(links, f.Link)
	}
	slices.Sort(links)
	return slices.DeleteFunc(slices.Compact(links), func(link string) bool { return link == "" })
}
