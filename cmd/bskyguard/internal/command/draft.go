package command

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) printBatchHeading(r ledgerfile.Receipt, account preview.Person) {
	a.print("batch %s, by %s, sealed %s", r.Batch, account, r.Sealed.Format(time.RFC3339))
}

// printDraft prints all that an approval would bind, under what d answers if
// that was fetched.
func (a *app) printDraft(d preview.Draft) {
	heading := fmt.Sprintf("%d. %s", d.Index+1, d.Kind)
	if d.Text != "" {
		heading += ", " + plain.Count(d.Length, "grapheme")
	}
	if d.State == ledgerfile.Expired {
		heading += ", approved but expired before it was sent"
	}
	a.print("%s", heading)
	a.printTarget(d)
	if d.Text != "" {
		a.printLines("   | ", d.Body.String())
	}
	for _, words := range d.Body.Found() {
		a.print("   marked %s", quoted(words))
	}
	a.printAttached(d)
	a.printNotes(d)
	for _, p := range []*preview.Post{d.Post, d.Quote} {
		if p != nil && p.Author.Handle != "" {
			a.print("   the post by %s is at %s", fullName(p.Author), p.URL())
		}
	}
	a.print("")
}

func (a *app) printTarget(d preview.Draft) {
	if d.Follows > 0 {
		a.print("   follows item %d", d.Follows)
	}
	switch c := d.Conversation; {
	case d.Post != nil && d.Kind == batchctx.KindReply:
		a.printPost("answers", d.Post)
	case d.Post != nil:
		a.printPost("of", d.Post)
	case d.Person != nil:
		a.print("   of %s, %s", fullName(*d.Person), d.Person.URL())
	case c != nil:
		a.print("   in conversation %s", c.ID)
		note := c.Note
		if len(c.Members) > 0 {
			note = "members include " + plain.List(c.Members)
		}
		a.printFetched(note, nil)
		for _, m := range c.Messages {
			if m.Unanswered {
				a.print("   WARNING: %s wrote this after the draft was made", m.Sender)
			} else {
				a.print("   %s wrote", m.Sender)
			}
			a.printFetched("", m.Text)
		}
	}
	if d.Overwrites != "" {
		a.print("   creates or replaces %s", d.Overwrites)
	} else if d.Kind == batchctx.KindRecord {
		a.print("   creates a record of %s", d.Collection)
	}
}

func (a *app) printPost(relation string, p *preview.Post) {
	if p.Author.Handle == "" {
		a.print("   %s %s", relation, p.URI)
	} else {
		a.print("   %s %s", relation, p.Author)
	}
	a.printFetched(p.Note, p.Text)
	a.printMedia("   > ", p.Media)
}

func (a *app) printMedia(prefix string, m preview.Media) {
	for i, image := range m.Images {
		a.print("%simage %d, with the alt text %s", prefix, i+1, quoted(image.Alt))
	}
	if m.Video != nil {
		a.print("%sa video, with the alt text %s", prefix, quoted(m.Video.Alt))
	}
	if m.Card == nil {
		return
	}
	a.print("%scard %s, %s, goes to %s", prefix, quoted(m.Card.Title), quoted(m.Card.Description), m.Card.URI)
	if m.Card.Thumb != nil {
		a.print("%sthe card has a picture", prefix)
	}
}

func (a *app) printFetched(note string, text preview.Text) {
	if note != "" {
		a.print("   (%s)", note)
	}
	if len(text) > 0 {
		a.printLines("   > ", text.String())
	}
}

// printAttached prints where a text's links really go, and the rest of its record.
func (a *app) printAttached(d preview.Draft) {
	if d.Invisible != "" {
		a.print("   WARNING: it holds %s", d.Invisible)
	}
	for _, l := range d.Links {
		switch {
		case l.Mention != nil:
			a.print("   mention %s notifies %s", quoted(l.Text), fullName(*l.Mention))
		case l.Tag == "" || !l.Plain:
			a.print("   link %s goes to %s", quoted(l.Text), l.URL)
		}
	}
	a.printMedia("   ", d.Media)
	if d.Quote != nil {
		a.printPost("quotes", d.Quote)
	}
	if len(d.Langs) > 0 {
		a.print("   written in %s", plain.List(d.Langs))
	}
	for _, f := range d.Other {
		a.print("   field %s: %s", f.Path, f.Value)
	}
	if d.Cut {
		a.print("   WARNING: it holds more than can be shown, and an approval covers that too")
	}
}

func (a *app) printNotes(d preview.Draft) {
	for _, rider := range d.Riders {
		a.print("   with it: %s", rider.Words)
	}
	for _, f := range d.Holds {
		a.print("   held by %s: %s", f.Guard, f)
	}
	if d.Ask != "" {
		a.print("   the agent asks: %s", d.Ask)
	}
	if !d.SendAt.IsZero() {
		a.print("   due at %s", plain.Time(d.SendAt))
	}
	if d.Draft.Restored {
		a.print("   WARNING: %s", d.Reason)
	}
	if d.AllowBot != "" {
		a.print("   allowed to reach a known bot: %s", d.AllowBot)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Labels)) {
		a.print("   label %s=%s", name, d.Labels[name])
	}
	for _, f := range d.Lints {
		a.print("   lint %s: %s", f.Guard, f)
	}
}

// fullName puts the handle first, since a display name can imitate one.
func fullName(p preview.Person) string {
	if p.Name == "" {
		return p.String()
	}
	return fmt.Sprintf("%s (%s)", p, quoted(p.Name))
}

// quoted is %q without its escapes of the joiners in emoji. A quotation mark
// inside is escaped, so that a text cannot end early and pass for the rest of
// the line.
func quoted(s string) string { return `"` + strings.ReplaceAll(s, `"`, `\"`) + `"` }
