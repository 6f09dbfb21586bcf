// Package preview describes a draft for the person who must judge it. It prints
// nothing, so that the terminal and the owner's page show the same things.
//
// [Load] reads drafts from the ledger, and a [Source] adds what only the platform
// knows: names, and the posts that a draft answers or quotes. Every string is
// other people's text. Pass one that is not yet a [Text] through [Mark].
package preview

import (
	"context"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const site = "https://bsky.app"

// A Draft is all that an approval of one item binds, and what the item is about.
type Draft struct {
	ledgerfile.ReceiptItem
	Batch   string
	Account Person // who would send it

	Body      Text
	Links     []Link
	Images    []batchctx.Image
	Card      *batchctx.Card
	Quote     *Post
	Langs     []string
	Invisible string // what it holds that a reader would not see, or ""

	// At most one of these four is set.
	Follows      int   // the item before it in its thread, counted from 1
	Post         *Post // that it answers, likes, reposts or deletes
	Conversation *Conversation
	Person       *Person // whom it follows

	Collection string
	Overwrites string  // the "collection/rkey" of a put
	Other      []Field // of its record, that nothing above shows
	Lints      []batchctx.Violation
}

// Editable reports whether the draft has a text that the owner can replace.
func (d Draft) Editable() bool { return operation.HasText(d.Kind) }

// A Link is a link, a mention or a tag in a draft's text.
type Link struct {
	Text    string // the words that carry it, which may be none
	URL     string
	Mention *Person
	Tag     string
	// Plain says that Text tells a reader where it leads.
	Plain bool

	start, end int
}

// A Person is an account. Only its DID is known until it is looked up.
type Person struct {
	DID    syntax.DID
	Handle string
	Name   string // chosen freely, so it proves nothing
}

// String returns the handle, with its @, or else the DID.
func (p Person) String() string {
	if p.Handle == "" {
		return p.DID.String()
	}
	return "@" + p.Handle
}

// URL returns the address of the person's profile.
func (p Person) URL() string {
	if p.Handle == "" {
		return site + "/profile/" + p.DID.String()
	}
	return site + "/profile/" + p.Handle
}

// A Post is a record that a draft points at, as the platform has it now.
type Post struct {
	URI    syntax.ATURI
	Author Person
	Text   Text
	Note   string // why there is no Text
}

func postAt(uri syntax.ATURI) *Post {
	return &Post{URI: uri, Author: Person{DID: syntax.DID(uri.Authority())}}
}

// URL returns the address of the post, or "" for another kind of record.
func (p Post) URL() string {
	if p.URI.Collection() != operation.Posts {
		return ""
	}
	return p.Author.URL() + "/post/" + p.URI.RecordKey().String()
}

// A Conversation is where a message would go.
type Conversation struct {
	ID      string
	Members []Person // a large group's are not all listed
	Last    Text     // its latest message
	Sender  Person   // of Last
	Note    string   // why there are no Members
}

// URL returns the address of the conversation.
func (c Conversation) URL() string { return site + "/messages/" + url.PathEscape(c.ID) }

// Load returns a draft for each item of r. It makes no request.
func Load(ctx context.Context, ledger *ledgerfile.Ledger, r ledgerfile.Receipt) ([]Draft, error) {
	b, err := (*journal.Journal)(ledger).Batch(ctx, r.Batch)
	if err != nil {
		return nil, err
	}
	drafts := make([]Draft, len(r.Items))
	for i, item := range r.Items {
		drafts[i] = describe(b, item)
	}
	return drafts, nil
}

func describe(b *journal.Batch, item ledgerfile.ReceiptItem) Draft {
	sealed := b.Items[item.Index]
	w := sealed.Read(b.Account)
	d := Draft{ReceiptItem: item, Batch: b.ID, Account: Person{DID: b.Account}, Collection: w.Collection, Links: links(w), Images: w.Images}
	d.Body = mark(w.Text, d.Links)
	words := []string{w.Text, w.Card.Title, w.Card.Description}
	for _, image := range w.Images {
		words = append(words, image.Alt)
	}
	d.Invisible = invisible(words...)
	if w.Card.URI != "" {
		d.Card = &w.Card
	}
	if w.Quote.URI != "" {
		d.Quote = postAt(w.Quote.URI)
	}
	switch {
	case sealed.Follows != nil:
		d.Follows = *sealed.Follows + 1
	case w.Kind == batchctx.KindMessage:
		d.Conversation = &Conversation{ID: w.Convo}
	case w.Kind == batchctx.KindFollow:
		d.Person = &Person{DID: syntax.DID(w.Subject.URI.Authority())}
	case w.Kind != batchctx.KindPost && w.Kind != batchctx.KindRecord:
		d.Post = postAt(syntax.ATURI(item.Target))
	}
	if sealed.Action == operation.Put {
		d.Overwrites = sealed.Collection + "/" + sealed.RKey
	}
	d.readRest(w, b.Sealed)
	for _, r := range sealed.Checks {
		for _, v := range r.Violations {
			if v.Guard = r.Guard; r.Observed && journal.Names(v, item.Index) {
				d.Lints = append(d.Lints, v)
			}
		}
	}
	return d
}

func links(w batchctx.Write) (all []Link) {
	for _, f := range w.Facets {
		if richtext.Validate(w.Text, f) != nil {
			continue
		}
		l := Link{Text: w.Text[f.Start:f.End], Tag: f.Tag, start: f.Start, end: f.End}
		// Whether a mention's handle is its DID's is known only after a lookup.
		l.Plain = f.Mention == "" && richtext.IsMarkup(w.Text, f)
		switch {
		case f.Link != "":
			l.URL = f.Link
		case f.Tag != "":
			l.URL = site + "/hashtag/" + url.PathEscape(f.Tag)
		case f.Mention != "":
			l.Mention = &Person{DID: syntax.DID(f.Mention)}
			l.URL = l.Mention.URL()
		default:
			continue
		}
		all = append(all, l)
	}
	return all
}
