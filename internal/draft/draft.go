// Package draft holds the contents of batchctx's opaque types, so that the
// rest of this module can read and make what users can only pass along.
package draft

import "time"

// Form says which constructor made an item.
type Form int

// The forms of an item. The zero Form belongs to the zero Item.
const (
	Text    Form = iota + 1 // a post, or a reply if it has a Target
	Repost                  // of Target
	Message                 // to the conversation Target, with a Text or a Record
	Record
	Put
	Delete // of Target
)

// Spec is an item as its author described it. Nothing in it is checked yet.
type Spec struct {
	Form       Form
	Text       string
	Target     string
	Collection string
	RKey       string
	Record     []byte
	Err        error // a fault that the constructor had no way to report

	ShortLinks bool
	Langs      []string
	Embed      Embed
	Replies    []string // who may reply, if it is not nil

	Thread   *Thread // shared by the posts of one thread
	Position int     // within Thread, from 0

	Labels   map[string]string
	AllowBot string
	Ask      string
	SendAt   time.Time
}

// An Embed is what a post shows beneath its text. Files are held as strings, so
// that items can share them and nobody can change them.
type Embed struct {
	Images    []Image
	Quote     string // a target
	Card      *Card
	Thumbnail *Image // of Card
}

// An Image is a file as its author gave it, and its alt text.
type Image struct{ Data, Alt string }

// A Card is the preview of a link.
type Card struct{ URI, Title, Description string }

// Thread identifies a thread by its address.
type Thread struct{ Len int }

// Item is the underlying type of batchctx.Item.
type Item struct{ spec Spec }

// NewItem hides s in an Item.
func NewItem(s Spec) Item { return Item{s} }

// Spec returns what the item holds.
func (i Item) Spec() Spec { return i.spec }

// Unimplementable is embedded in interfaces that only this module implements, which
// lets them gain methods without breaking anyone.
type Unimplementable interface{ unimplementable() }

// Batch is the underlying type of batchctx.Batch.
type Batch struct{ id string }

// NewBatch returns the handle of the ledger's batch id.
func NewBatch(id string) *Batch { return &Batch{id} }

// ID returns the ID that b was made with.
func (b *Batch) ID() string { return b.id }
