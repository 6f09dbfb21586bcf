package preview

import (
	"cmp"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
)

// Media is what a post shows under its text, apart from a quote.
type Media struct {
	Images []File
	Video  *File
	Card   *Card
}

// A File is an image or a video.
type File struct {
	Owner syntax.DID
	Post  syntax.ATURI // that it is published in, or "" for a draft's
	CID   string
	Alt   string
	// Width and Height are what the record says, and may be zero or wrong.
	Width, Height int
}

// A Card is the preview of a link.
type Card struct {
	URI, Title, Description string
	Thumb                   *File
}

// Files returns the images, the video and the card's thumbnail.
func (m Media) Files() (all []*File) {
	for i := range m.Images {
		all = append(all, &m.Images[i])
	}
	if m.Video != nil {
		all = append(all, m.Video)
	}
	if m.Card != nil && m.Card.Thumb != nil {
		all = append(all, m.Card.Thumb)
	}
	return all
}

// words returns all that a reader of m could read.
func (m Media) words() (all []string) {
	for _, f := range m.Files() {
		all = append(all, f.Alt)
	}
	if m.Card != nil {
		all = append(all, m.Card.Title, m.Card.Description)
	}
	return all
}

// An embed has the fields of every app.bsky.embed type that holds media or a quote.
type embed struct {
	Type     string   `json:"$type"`
	Media    *embed   `json:"media"`
	Images   []embed  `json:"images"`
	Items    []embed  `json:"items"`
	Image    blob     `json:"image"`
	Video    blob     `json:"video"`
	Alt      string   `json:"alt"`
	Shape    shape    `json:"aspectRatio"`
	External external `json:"external"`
	Record   *embed   `json:"record"`
	URI      string   `json:"uri"`
}

type blob struct {
	Ref struct {
		Link string `json:"$link"`
	} `json:"ref"`
}

type shape struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

type external struct {
	URI         string `json:"uri"`
	Title       string `json:"title"`
	Description string `json:"description"`
	Thumb       *blob  `json:"thumb"`
}

// readEmbed takes what it can. A draft's fields that it misses are listed as they are.
func readEmbed(record []byte) embed {
	var holder struct {
		Embed embed `json:"embed"`
	}
	_ = json.Unmarshal(record, &holder)
	return holder.Embed
}

// quote returns the post that e quotes, or nil. Beside media, it is one level deeper.
func (e embed) quote() *Post {
	if e.Record == nil {
		return nil
	}
	return ParsePost(cmp.Or(e.Record.Record, e.Record).URI)
}

func (e embed) media(owner syntax.DID, post syntax.ATURI, room *room) (m Media) {
	file := func(b blob, of embed) *File {
		return &File{Owner: owner, Post: post, CID: room.take(b.Ref.Link), Alt: room.take(of.Alt), Width: of.Shape.Width, Height: of.Shape.Height}
	}
	switch strings.TrimSuffix(strings.TrimPrefix(e.Type, "app.bsky.embed."), "#main") {
	case "recordWithMedia":
		if e.Media != nil {
			return e.Media.media(owner, post, room)
		}
	case "gallery":
		e.Images = e.Items
		fallthrough
	case "images":
		for image := range within(room, e.Images) {
			m.Images = append(m.Images, *file(image.Image, image))
		}
	case "video":
		m.Video = file(e.Video, e)
	case "external":
		m.Card = &Card{URI: room.take(e.External.URI), Title: room.take(e.External.Title), Description: room.take(e.External.Description)}
		if e.External.Thumb != nil {
			m.Card.Thumb = file(*e.External.Thumb, embed{})
		}
	}
	return m
}
