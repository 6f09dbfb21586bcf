package operation

import (
	"fmt"
	"maps"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Content is what a post or a message says and shows.
type Content struct {
	Text         string
	Facets       []batchctx.Facet
	Embed        Embed
	Langs        []string
	Parent, Root batchctx.Ref // of a reply
}

// WithContent returns the post or message o with the text and facets of c, and with
// whatever else c has. The rest of o's record stays.
func (o Op) WithContent(c Content) (Op, error) {
	record := o.decode()
	record["text"] = c.Text
	delete(record, "facets")
	delete(record, "entities") // the old form of facets
	if len(c.Facets) > 0 {
		record["facets"] = facetsOf(c.Facets)
	}
	if embed := c.Embed.object(); embed != nil {
		record["embed"] = embed
	}
	if len(c.Langs) > 0 {
		record["langs"] = c.Langs
	}
	if c.Parent.URI != "" {
		record["reply"] = object{"parent": strongRef(c.Parent), "root": strongRef(c.Root)}
	}
	return o.withRecord(record)
}

func facetsOf(facets []batchctx.Facet) (all []object) {
	for _, f := range facets {
		feature := object{"$type": linkFeature, "uri": f.Link}
		if f.Tag != "" {
			feature = object{"$type": tagFeature, "tag": f.Tag}
		} else if f.Mention != "" {
			feature = object{"$type": mentionFeature, "did": f.Mention}
		}
		all = append(all, object{"index": object{"byteStart": f.Start, "byteEnd": f.End}, "features": []object{feature}})
	}
	return all
}

func strongRef(ref batchctx.Ref) object { return object{"uri": ref.URI.String(), "cid": ref.CID} }

// NewRepost returns the creation of a repost.
func NewRepost(subject batchctx.Ref) (Op, error) {
	return Op{Action: Create, Collection: Reposts}.withRecord(object{"subject": strongRef(subject)})
}

// NewRecord returns o with an agent's own record. The empty createdAt of an
// indigo struct counts as none.
func NewRecord(o Op, record []byte) (Op, error) {
	var err error
	if o.Record, err = Canonical(o.Collection, record); err != nil {
		return o, err
	}
	if r := o.decode(); r["createdAt"] == "" {
		delete(r, "createdAt")
		o.Record = encode(r)
	}
	return o, nil
}

func (o Op) withRecord(record object) (Op, error) {
	data, err := json.Marshal(record)
	if err != nil {
		return o, fmt.Errorf("some of its text is not valid UTF-8: %w", err)
	}
	o.Record, err = Canonical(o.Collection, data)
	return o, err
}

// Stamped returns o with a createdAt, if it has none and its lexicon is one of
// Bluesky's that needs one. What other lexicons need is not known here.
func (o Op) Stamped(now time.Time) Op {
	if o.Action == Message || o.Action == Delete {
		return o
	}
	switch group := syntax.NSID(o.Collection).Authority(); {
	case group == "feed.bsky.app", group == "graph.bsky.app", group == "labeler.bsky.app", o.Collection == Statuses:
		if o.decode()["createdAt"] == nil {
			return o.Redated(now)
		}
	}
	return o
}

// CreatedAt returns the time in o's record, or the zero time if it has none.
func (o Op) CreatedAt() time.Time {
	at, _ := syntax.ParseDatetimeTime(member[string](o.decode(), "createdAt"))
	return at
}

// Redated returns o with now in place of its record's createdAt.
func (o Op) Redated(now time.Time) Op {
	record := o.decode()
	record["createdAt"] = now.UTC().Format("2006-01-02T15:04:05.000Z") // With all its digits, it sorts as text.
	o.Record = encode(record)
	return o
}

// Erase returns the post or message o with nothing left of what it said, only
// where it went. It has no text, and a createdAt that is no time, so that the
// well-formed guard of every release refuses it, and so does the server.
func (o Op) Erase() Op {
	record := o.decode()
	maps.DeleteFunc(record, func(field string, _ any) bool { return field != "$type" && field != "reply" })
	record["createdAt"] = "erased"
	o.Record, o.Erased = encode(record), true
	return o
}
