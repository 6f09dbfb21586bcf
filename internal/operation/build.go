package operation

import (
	"fmt"
	"maps"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
)

// NewPost returns the creation of a post, which is a reply if parent is set.
func NewPost(body string, facets []batchctx.Facet, parent, root batchctx.Ref) (Op, error) {
	t := newText(body, facets)
	if parent.URI != "" {
		t.Reply = &reply{Root: linkTo(root), Parent: linkTo(parent)}
	}
	return build(Op{Action: Create, Collection: Posts}, t, "the text is")
}

// WithLangs returns the post o marked as written in langs, which may be none.
func (o Op) WithLangs(langs []string) (Op, error) {
	if len(langs) == 0 {
		return o, nil
	}
	record := o.decode()
	record["langs"] = langs
	return build(o, record, "its langs are")
}

// NewMessage returns the sending of a message.
func NewMessage(convo, body string, facets []batchctx.Facet) (Op, error) {
	return build(Op{Action: Message, Convo: convo}, newText(body, facets), "the text is")
}

// NewRepost returns the creation of a repost.
func NewRepost(subject batchctx.Ref) (Op, error) {
	return build(Op{Action: Create, Collection: Reposts}, object{"subject": linkTo(subject)}, "its subject is")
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

// build returns o with a record. what begins the error if that cannot be encoded.
func build[T text | object](o Op, record T, what string) (Op, error) {
	data, err := json.Marshal(record)
	if err != nil {
		return o, fmt.Errorf("%s not valid UTF-8: %w", what, err)
	}
	o.Record, err = Canonical(o.Collection, data)
	return o, err
}

func newText(body string, facets []batchctx.Facet) text {
	t := text{Text: body}
	for _, f := range facets {
		out := facet{Features: []feature{{Type: linkFeature, URI: f.Link, Tag: f.Tag, DID: f.Mention}}}
		out.Index.Start, out.Index.End = f.Start, f.End
		if f.Tag != "" {
			out.Features[0].Type = tagFeature
		} else if f.Mention != "" {
			out.Features[0].Type = mentionFeature
		}
		t.Facets = append(t.Facets, out)
	}
	return t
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
	written, _ := o.decode()["createdAt"].(string)
	at, _ := syntax.ParseDatetimeTime(written)
	return at
}

// Redated returns o with now in place of its record's createdAt.
func (o Op) Redated(now time.Time) Op {
	record := o.decode()
	record["createdAt"] = now.UTC().Format("2006-01-02T15:04:05.000Z") // With all its digits, it sorts as text.
	o.Record = encode(record)
	return o
}

// WithText returns the post or message o with another text and other facets. The
// rest of its record stays.
func (o Op) WithText(body string, facets []batchctx.Facet) (Op, error) {
	written, err := build(o, newText(body, facets), "the text is")
	if err != nil {
		return o, err
	}
	record, fresh := o.decode(), written.decode()
	for _, field := range []string{"text", "facets", "entities"} { // The last is the old form of facets.
		if record[field] = fresh[field]; fresh[field] == nil {
			delete(record, field)
		}
	}
	o.Record = encode(record)
	return o, nil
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
