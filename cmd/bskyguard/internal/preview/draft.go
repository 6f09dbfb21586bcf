// Package preview describes a draft for the person who must judge it. It prints
// nothing, so that the terminal and the owner's page show the same things.
//
// [Describe] reads a draft from its receipt, and a [Source] adds what only the
// platform knows: names, and the posts that a draft answers or quotes. Every string
// is other people's text. Pass one that is not yet a [Text] through [Mark].
package preview

import (
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const site = "https://bsky.app"

// A Draft is all that an approval of one item binds, and what the item is about.
// Its size has a bound, whatever the item holds.
type Draft struct {
	ledgerfile.ReceiptItem
	Batch   string
	Sealed  time.Time
	Account Person // who would send it

	Body  Text
	Links []Link
	Media
	Quote     *Post
	Langs     []string
	Invisible string // what it holds that a reader would not see, or ""

	Riders []Rider

	// Follows is the item of its batch that it names and so waits for, counted from 1.
	Follows int

	// At most one of these three is set, and none if that would be the item that it follows.
	Post         *Post // that it answers, likes, reposts or deletes
	Conversation *Conversation
	Person       *Person // whom it follows

	Collection string
	Overwrites string  // the "collection/rkey" of a put
	Other      []Field // of its record, that nothing above shows

	Refusals []Finding // that name it
	Holds    []Finding // that made it wait for the owner, or delayed it
	Lints    []Finding
	// Cut is set if the item holds more than a Draft has room for.
	Cut bool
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

// Load returns a draft for each item of r that is not a [Rider].
func Load(r ledgerfile.Receipt) (drafts []Draft) {
	for _, item := range r.Items {
		if !IsRider(r, item) {
			drafts = append(drafts, Describe(r, item))
		}
	}
	return drafts
}

// Describe returns the draft of one item of r. It makes no request.
func Describe(r ledgerfile.Receipt, item ledgerfile.ReceiptItem) Draft {
	w, room := item.Draft, newRoom()
	d := Draft{ReceiptItem: item, Batch: r.Batch, Sealed: r.Sealed, Account: Person{DID: r.Account}}
	d.Text, d.Target, d.Collection = room.take(w.Text), room.take(item.Target), room.take(w.Collection)
	d.Reason, d.AllowBot, d.DecidedBy = Clip(item.Reason), room.take(item.AllowBot), Clip(item.DecidedBy)
	d.Rule, d.Ask, d.Riders = Clip(item.Rule), room.take(item.Ask), ridersOn(r, item.Index, room)
	d.Links = links(w.Write, len(d.Text), room)
	d.Media = readMedia(w.Record, r.Account, "", room)
	d.Invisible = Clip(invisible(append(d.words(), d.Text)...))
	if w.Quote.URI != "" {
		d.Quote = postAt(syntax.ATURI(room.take(w.Quote.URI.String())))
	}
	if w.Overwrites {
		d.Overwrites = room.take(w.Collection + "/" + w.URI.RecordKey().String())
	}
	d.readTarget(r)
	d.readRest(room)
	d.Labels = map[string]string{}
	for name := range within(room, slices.Sorted(maps.Keys(item.Labels))) {
		d.Labels[room.take(name)] = room.take(item.Labels[name])
	}
	d.Cut = room.exceeded

	refusals := slices.DeleteFunc(slices.Clone(w.Refusals), func(v batchctx.Violation) bool {
		return len(v.Items) > 0 && !slices.Contains(v.Items, item.Index)
	})
	var holds []batchctx.Violation
	for _, decided := range d.Decided() {
		for _, ruling := range decided.Draft.Findings {
			holds = append(holds, ruling.Violation)
		}
	}
	d.Refusals, d.Holds, d.Lints = Findings(refusals), Findings(holds), Findings(w.Lints)
	d.Body = mark(d.Text, d.Links, marksOn(item.Index, refusals, holds, w.Lints))
	return d
}

func (d *Draft) readTarget(r ledgerfile.Receipt) {
	var followed ledgerfile.ReceiptItem
	if d.Follows = d.Draft.Follows; d.Follows > 0 {
		followed = r.Items[d.Follows-1]
	}
	quotesIt := d.Follows > 0 && d.Quote != nil && d.Quote.URI == followed.Draft.URI
	if quotesIt && followed.State != ledgerfile.Sent {
		d.Quote.Text, d.Quote.Unsent = Mark(newRoom().take(followed.Text)), true
	}
	switch {
	case d.Follows > 0 && (!quotesIt || d.Target == followed.Draft.URI.String()) && d.Kind != batchctx.KindMessage:
	case d.Kind == batchctx.KindMessage:
		d.Conversation = &Conversation{ID: d.Target}
	case d.Kind == batchctx.KindFollow:
		d.Person = &Person{DID: syntax.DID(syntax.ATURI(d.Target).Authority())}
	case d.Kind != batchctx.KindPost && d.Kind != batchctx.KindRecord:
		d.Post = postAt(syntax.ATURI(d.Target))
	}
}

// links returns those in the first length bytes of w's text.
func links(w batchctx.Write, length int, room *room) (all []Link) {
	for f := range within(room, w.Facets) {
		if richtext.Validate(w.Text, f) != nil || f.End > length {
			continue
		}
		l := Link{Text: room.take(w.Text[f.Start:f.End]), start: f.Start, end: f.End}
		// Whether a mention's handle is its DID's is known only after a lookup.
		l.Plain = f.Mention == "" && richtext.IsMarkup(w.Text, f)
		switch {
		case f.Link != "":
			l.URL = room.take(f.Link)
		case f.Tag != "":
			l.Tag = room.take(f.Tag)
			l.URL = site + "/hashtag/" + url.PathEscape(l.Tag)
		case f.Mention != "":
			l.Mention = &Person{DID: syntax.DID(room.take(f.Mention))}
			l.URL = l.Mention.URL()
		default:
			continue
		}
		all = append(all, l)
	}
	return all
}
