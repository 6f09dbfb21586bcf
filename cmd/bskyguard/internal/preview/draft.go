// Package preview describes a draft for the person who must judge it. It prints
// nothing, so that the terminal and the owner's page show the same things.
//
// [Describe] reads a draft from its receipt, and a [Source] adds what only the
// platform knows: names, and the posts that a draft answers or quotes. Every string
// is other people's text. Pass one that is not yet a [Text] through [Mark].
package preview

import (
	"cmp"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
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

// People returns everyone whom d names outside its conversation, for [Source.Name].
func (d *Draft) People() []*Person {
	people := append(PeopleIn(slices.Concat(d.Refusals, d.Holds, d.Lints)), &d.Account, d.Person)
	for _, p := range []*Post{d.Post, d.Quote} {
		if p != nil {
			people = append(people, &p.Author)
		}
	}
	for _, l := range d.Links {
		people = append(people, l.Mention)
	}
	return slices.DeleteFunc(people, func(p *Person) bool { return p == nil })
}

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
	for _, item := range Items(r, func(ledgerfile.ReceiptItem) bool { return true }) {
		drafts = append(drafts, Describe(r, item))
	}
	return drafts
}

// Items returns the items of r that pass test, and that the owner sees as drafts of their own.
func Items(r ledgerfile.Receipt, test func(ledgerfile.ReceiptItem) bool) (items []ledgerfile.ReceiptItem) {
	for _, it := range r.Items {
		if !IsRider(r, it) && test(it) {
			items = append(items, it)
		}
	}
	return items
}

// settleTime is how long an outcome may be unknown before it is the owner's concern.
// Every write is unknown while it is in flight, and the sender finds most of those
// whose answer was lost.
const settleTime = 20 * time.Second

// NeedsResolving reports whether an item's outcome has been unknown for longer than a write takes.
func NeedsResolving(it ledgerfile.ReceiptItem, now time.Time) bool {
	return it.State == ledgerfile.Unknown && now.Sub(it.Attempt.At) >= settleTime
}

// Describe returns the draft of one item of r. It makes no request.
func Describe(r ledgerfile.Receipt, item ledgerfile.ReceiptItem) Draft {
	w, room := item.Draft, newRoom()
	d := Draft{ReceiptItem: item, Batch: r.Batch, Sealed: r.Sealed, Account: Person{DID: r.Account}}
	d.Text, d.Target, d.Collection = room.take(w.Text), room.take(item.Target), room.take(w.Collection)
	d.Reason, d.AllowBot, d.DecidedBy = Clip(item.Reason), room.take(item.AllowBot), Clip(item.DecidedBy)
	d.Rule, d.Ask, d.Riders = Clip(item.Rule), room.take(item.Ask), ridersOn(r, item.Index, room)
	d.Links = links(w.Write, len(d.Text), room)
	d.Media = readEmbed(w.Record).media(r.Account, "", room)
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

var repliers = map[string]string{
	"mentionRule":   "people it mentions",
	"followingRule": "people you follow",
	"followerRule":  "your followers",
}

// IsRider reports whether an item is shown and decided with the draft that it follows,
// and not by itself. A gate always is. A pin is, for as long as the two stand alike.
func IsRider(r ledgerfile.Receipt, it ledgerfile.ReceiptItem) bool {
	return it.Draft.Follows > 0 && (it.Draft.Gate || it.Draft.Pin && it.State == r.Items[it.Draft.Follows-1].State)
}

// A Rider is a gate or a pin, in words.
type Rider struct {
	Item  ledgerfile.ReceiptItem
	Words string
}

func ridersOn(r ledgerfile.Receipt, i int, room *room) (riders []Rider) {
	for it := range within(room, r.Items) {
		if it.Draft.Follows != i+1 || !IsRider(r, it) {
			continue
		}
		words := "Pins this post to your profile."
		if it.Draft.Gate {
			words = wordGate(it.Draft)
		}
		riders = append(riders, Rider{it, room.take(words)})
	}
	return riders
}

// Decided returns the items that a decision on d is to name: its own, and its pins. The
// ledger adds its gates.
func (d Draft) Decided() []ledgerfile.ReceiptItem {
	items := []ledgerfile.ReceiptItem{d.ReceiptItem}
	for _, rider := range d.Riders {
		if !rider.Item.Draft.Gate {
			items = append(items, rider.Item)
		}
	}
	return items
}

func wordGate(gate ledgerfile.Draft) string {
	type rule struct {
		Type string `json:"$type"`
	}
	var record struct {
		Allow     *[]rule `json:"allow"`
		Embedding []rule  `json:"embeddingRules"`
	}
	_ = json.Unmarshal(gate.Record, &record) // The guards have checked its shape.
	switch {
	case gate.Collection != operation.Threadgates && len(record.Embedding) > 0:
		return "Quotes off."
	case gate.Collection != operation.Threadgates:
		return "Anyone can quote it."
	case record.Allow == nil:
		return "Anyone can reply to it."
	case len(*record.Allow) == 0:
		return "Replies off."
	}
	var who []string
	for _, allowed := range *record.Allow {
		_, name, _ := strings.Cut(allowed.Type, "#")
		who = append(who, cmp.Or(repliers[name], "the people on a list"))
	}
	return "Only " + plain.List(who) + " can reply to it."
}

const (
	// draftBytes is enough for the longest message, or for a gallery with long alt texts.
	draftBytes = 32 << 10
	// lineBytes is the least that a value costs, so that many short ones have a bound too.
	lineBytes = 64
	// noteBytes is for a reason, a finding or a name.
	noteBytes = 1000
)

// A room is what is left of the bytes that one draft or post may take on a screen.
type room struct {
	left     int
	exceeded bool // something did not fit
}

func newRoom() *room { return &room{left: draftBytes} }

// take returns as much of s as fits.
func (r *room) take(s string) string {
	limit := min(max(r.left, 0), richtext.MessageBytes)
	r.left -= max(min(len(s), limit), lineBytes)
	r.exceeded = r.exceeded || len(s) > limit || r.left < 0
	return clip(s, limit)
}

// within yields values until r is used up.
func within[T any](r *room, values []T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, v := range values {
			if r.left < 0 || !yield(v) {
				return
			}
		}
	}
}

// Clip shortens a reason or a name that is too long for any screen.
func Clip(s string) string { return clip(s, noteBytes) }

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
