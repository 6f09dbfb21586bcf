package operation

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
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
	_, err = o.data()
	return w, err
}

func checkURIs(w batchctx.Write) error {
	for _, ref := range Refs(&w) {
		if *ref == (batchctx.Ref{}) {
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
	case o.Collection == Reposts, o.Collection == Likes:
		var subject link
		subject, w.Via, err = readSubject[link](o.Record)
		w.Kind, w.Subject = batchctx.KindLike, subject.ref()
		if o.Collection == Reposts {
			w.Kind = batchctx.KindRepost
		}
	case o.Collection == Follows:
		var subject syntax.AtIdentifier
		subject, w.Via, err = readSubject[syntax.AtIdentifier](o.Record)
		w.Kind, w.Subject.URI = batchctx.KindFollow, syntax.ATURI("at://"+subject)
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

// readSubject returns what a like, a repost or a follow is of, and how it came to be.
func readSubject[S link | syntax.AtIdentifier](record []byte) (subject S, via batchctx.Ref, err error) {
	var v struct {
		Subject S    `json:"subject"`
		Via     link `json:"via"`
	}
	err = json.Unmarshal(record, &v)
	if err == nil && v.Subject == subject {
		err = errors.New("it has no subject")
	}
	return v.Subject, v.Via.ref(), err
}

// readText reads a post or a message.
func readText(w *batchctx.Write) error {
	var t struct {
		Text   string  `json:"text"`
		Facets []facet `json:"facets"`
		Embed  object  `json:"embed"`
		Reply  *struct {
			Root   link `json:"root"`
			Parent link `json:"parent"`
		} `json:"reply"`
	}
	err := json.Unmarshal(w.Record, &t)
	w.Kind, w.Text = batchctx.KindPost, t.Text
	for i, f := range t.Facets {
		w.Facets = append(w.Facets, f.flatten(i)...)
	}
	readEmbed(w, t.Embed)
	if err != nil || t.Reply == nil {
		return err
	}
	w.Kind, w.Parent, w.Root = batchctx.KindReply, t.Reply.Parent.ref(), t.Reply.Root.ref()
	if w.Parent.URI == "" || w.Root.URI == "" {
		return errors.New("it needs both a parent and a root")
	}
	return nil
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

// A link is a strong ref whose URI is not parsed. Parsing one takes longer than
// reading the rest of the record, so only Check does it.
type link struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
}

func (l link) ref() batchctx.Ref { return batchctx.Ref{URI: syntax.ATURI(l.URI), CID: l.CID} }

type facet struct {
	Index struct {
		Start int `json:"byteStart"`
		End   int `json:"byteEnd"`
	} `json:"index"`
	Features []struct {
		Type string `json:"$type"`
		URI  string `json:"uri"`
		Tag  string `json:"tag"`
		DID  string `json:"did"`
	} `json:"features"`
}

// flatten returns one Facet for each feature, and one for a facet with none.
func (f facet) flatten(index int) []batchctx.Facet {
	out := slices.Repeat([]batchctx.Facet{{Index: index, Start: f.Index.Start, End: f.Index.End}}, max(1, len(f.Features)))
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
