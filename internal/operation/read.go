package operation

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Check is [Op.Read] for an operation that is new. It fails if o cannot be stored, or if
// a field that guards need has the wrong shape. Every operation passes it before it is
// sealed or matched.
func (o Op) Check(account syntax.DID) (batchctx.Write, error) {
	w, err := o.read(account)
	if err == nil {
		err = checkURIs(w)
	}
	if err != nil {
		return w, fmt.Errorf("the %s cannot be read: %w", w.Kind, err)
	}
	_, err = o.CID()
	return w, err
}

func checkURIs(w batchctx.Write) error {
	for _, ref := range Refs(&w) {
		if ref.URI == "" {
			continue
		}
		if _, err := syntax.ParseATURI(ref.URI.String()); err != nil {
			return fmt.Errorf("%.300q: %w", ref.URI, err)
		}
	}
	return nil
}

// Read returns what o, which passed Check, does when account sends it. It goes
// by the collection, as the PDS does.
func (o Op) Read(account syntax.DID) batchctx.Write {
	w, _ := o.read(account)
	return w
}

func (o Op) read(account syntax.DID) (batchctx.Write, error) {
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
		w.Subject, w.Via, err = subjectRef(o.Record)
	case o.Collection == Likes:
		w.Kind = batchctx.KindLike
		w.Subject, w.Via, err = subjectRef(o.Record)
	case o.Collection == Follows:
		w.Kind = batchctx.KindFollow
		w.Subject, w.Via, err = subjectAccount(o.Record)
	}
	for _, ref := range Refs(&w) {
		ref.URI = o.byDID(ref.URI)
	}
	w.Addressed = w.Kind == batchctx.KindMessage ||
		w.Kind == batchctx.KindReply && w.Parent.URI.Authority().String() != account.String()
	return w, err
}

// Refs returns the references that guards read of w. Those that it lacks are zero.
func Refs(w *batchctx.Write) []*batchctx.Ref {
	return []*batchctx.Ref{&w.Parent, &w.Root, &w.Quote, &w.Subject, &w.Via}
}

func (o Op) byDID(uri syntax.ATURI) syntax.ATURI {
	for handle, did := range o.Handles {
		if uri.Authority().String() == handle.String() {
			return syntax.ATURI(strings.Replace(uri.String(), "at://"+handle.String(), "at://"+did.String(), 1))
		}
	}
	return uri
}

var errNoSubject = errors.New("it has no subject")

func subjectRef(record []byte) (subject, via batchctx.Ref, err error) {
	var v struct {
		Subject link `json:"subject"`
		Via     link `json:"via"`
	}
	err = json.Unmarshal(record, &v)
	if err == nil && v.Subject.URI == "" {
		err = errNoSubject
	}
	return v.Subject.ref(), v.Via.ref(), err
}

func subjectAccount(record []byte) (subject, via batchctx.Ref, err error) {
	var v struct {
		Subject syntax.AtIdentifier `json:"subject"`
		Via     link                `json:"via"`
	}
	err = json.Unmarshal(record, &v)
	if err == nil && v.Subject == "" {
		err = errNoSubject
	}
	return batchctx.Ref{URI: syntax.ATURI("at://" + v.Subject.String())}, v.Via.ref(), err
}

func readText(w *batchctx.Write) error {
	w.Kind = batchctx.KindPost
	var t text
	if err := json.Unmarshal(w.Record, &t); err != nil {
		return err
	}
	w.Text = t.Text
	if t.Reply != nil {
		w.Kind, w.Parent, w.Root = batchctx.KindReply, t.Reply.Parent.ref(), t.Reply.Root.ref()
		if w.Parent.URI == "" || w.Root.URI == "" {
			return errors.New("it needs both a parent and a root")
		}
	}
	for i, f := range t.Facets {
		w.Facets = append(w.Facets, f.flatten(i)...)
	}
	if t.Embed == nil {
		return nil
	}
	return t.Embed.read(w)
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

// ReadFetched reads a record that the platform returned.
func ReadFetched(ref batchctx.Ref, record []byte) (*batchctx.Fetched, error) {
	w := batchctx.Write{Record: record}
	if ref.URI.Collection() == Posts {
		err := readText(&w)
		if err == nil {
			err = checkURIs(w)
		}
		if err != nil {
			return nil, fmt.Errorf("%s cannot be read as a post: %w", ref.URI, err)
		}
	}
	return &batchctx.Fetched{Ref: ref, Text: w.Text, Parent: w.Parent, Root: w.Root, Record: record}, nil
}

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
