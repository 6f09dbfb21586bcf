package operation

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
	Root   batchctx.Ref `json:"root"`
	Parent batchctx.Ref `json:"parent"`
}

type embed struct {
	Type   string         `json:"$type"`
	Record jsontext.Value `json:"record"`
}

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

// Read returns what o does when account sends it. It goes by the collection,
// as the PDS does, and fails if a field that guards need has the wrong shape.
func (o Op) Read(account syntax.DID) (batchctx.Write, error) {
	w := batchctx.Write{
		Kind:       batchctx.KindRecord,
		Collection: o.Collection,
		URI:        o.URI(account),
		Record:     bytes.Clone(o.Record),
		Convo:      o.Convo,
	}
	var err error
	switch {
	case o.Action == Delete:
		w.Kind = batchctx.KindDelete
	case o.Action == Message:
		err = readText(&w)
		w.Kind, w.Parent, w.Root = batchctx.KindMessage, batchctx.Ref{}, batchctx.Ref{}
	case o.Collection == Posts:
		err = readText(&w)
	case o.Collection == Reposts:
		w.Kind = batchctx.KindRepost
		w.Subject, err = subject[batchctx.Ref](o.Record)
	case o.Collection == Likes:
		w.Kind = batchctx.KindLike
		w.Subject, err = subject[batchctx.Ref](o.Record)
	case o.Collection == Follows:
		var who syntax.AtIdentifier
		who, err = subject[syntax.AtIdentifier](o.Record)
		w.Kind, w.Subject.URI = batchctx.KindFollow, syntax.ATURI("at://"+who.String())
	}
	if err != nil {
		return w, fmt.Errorf("the %s cannot be read: %w", w.Kind, err)
	}
	for _, ref := range refs(&w) {
		ref.URI = o.byDID(ref.URI)
	}
	w.Addressed = w.Kind == batchctx.KindMessage ||
		w.Kind == batchctx.KindReply && w.Parent.URI.Authority().String() != account.String()
	return w, nil
}

// Unresolved returns the handles in w's URIs.
func Unresolved(w batchctx.Write) []syntax.Handle {
	var handles []syntax.Handle
	for _, ref := range refs(&w) {
		if handle, err := ref.URI.Authority().AsHandle(); err == nil {
			handles = append(handles, handle)
		}
	}
	return handles
}

func refs(w *batchctx.Write) []*batchctx.Ref {
	return []*batchctx.Ref{&w.Parent, &w.Root, &w.Quote, &w.Subject}
}

func (o Op) byDID(uri syntax.ATURI) syntax.ATURI {
	for handle, did := range o.Handles {
		if uri.Authority().String() == handle.String() {
			return syntax.ATURI(strings.Replace(uri.String(), "at://"+handle.String(), "at://"+did.String(), 1))
		}
	}
	return uri
}

func subject[T batchctx.Ref | syntax.AtIdentifier](record []byte) (T, error) {
	var v struct {
		Subject T `json:"subject"`
	}
	var none T
	err := json.Unmarshal(record, &v)
	if ref, ok := any(v.Subject).(batchctx.Ref); err == nil && (v.Subject == none || ok && ref.URI == "") {
		err = errors.New("it has no subject")
	}
	return v.Subject, err
}

func readText(w *batchctx.Write) (err error) {
	w.Kind = batchctx.KindPost
	var t text
	if err := json.Unmarshal(w.Record, &t); err != nil {
		return err
	}
	w.Text = t.Text
	if t.Reply != nil {
		w.Kind, w.Parent, w.Root = batchctx.KindReply, t.Reply.Parent, t.Reply.Root
		if w.Parent.URI == "" || w.Root.URI == "" {
			return errors.New("it needs both a parent and a root")
		}
	}
	for i, f := range t.Facets {
		w.Facets = append(w.Facets, f.flatten(i)...)
	}
	w.Quote, err = t.Embed.quoted()
	return err
}

// flatten returns one Facet for each feature, and one for a facet with none.
func (f facet) flatten(index int) []batchctx.Facet {
	out := make([]batchctx.Facet, max(1, len(f.Features)))
	for i := range out {
		out[i] = batchctx.Facet{Index: index, Start: f.Index.Start, End: f.Index.End}
	}
	for i, feature := range f.Features {
		switch feature.Type {
		case linkFeature:
			out[i].Link = feature.URI
		case tagFeature:
			out[i].Tag = feature.Tag
		case mentionFeature:
			out[i].Mention = feature.DID
		}
	}
	return out
}

func (e *embed) quoted() (ref batchctx.Ref, err error) {
	if e == nil {
		return ref, nil
	}
	switch strings.TrimSuffix(e.Type, "#main") {
	case "app.bsky.embed.record":
		err = json.Unmarshal(e.Record, &ref)
	case "app.bsky.embed.recordWithMedia":
		var inner struct {
			Record batchctx.Ref `json:"record"`
		}
		err = json.Unmarshal(e.Record, &inner)
		ref = inner.Record
	}
	return ref, err
}

// ReadFetched reads a record that the platform returned.
func ReadFetched(ref batchctx.Ref, record []byte) (*batchctx.Fetched, error) {
	w := batchctx.Write{Record: record}
	if ref.URI.Collection() == Posts {
		if err := readText(&w); err != nil {
			return nil, fmt.Errorf("%s cannot be read as a post: %w", ref.URI, err)
		}
	}
	return &batchctx.Fetched{Ref: ref, Text: w.Text, Parent: w.Parent, Root: w.Root, Record: record}, nil
}
