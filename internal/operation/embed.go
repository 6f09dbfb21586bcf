package operation

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/picture"
)

// The types of embed.
const (
	imagesEmbed         = "app.bsky.embed.images"
	galleryEmbed        = "app.bsky.embed.gallery"
	videoEmbed          = "app.bsky.embed.video"
	cardEmbed           = "app.bsky.embed.external"
	quoteEmbed          = "app.bsky.embed.record"
	quoteWithMediaEmbed = "app.bsky.embed.recordWithMedia"
)

// imagesPerEmbed is the most that an images embed holds. More make a gallery.
const imagesPerEmbed = 4

// An Embed is what a post shows beneath its text: images or a card, a quote, or
// one of the first two and a quote.
type Embed struct {
	Images    []Image
	Card      batchctx.Card
	Thumbnail *picture.Picture // of Card
	Quote     batchctx.Ref
}

// An Image is a picture and its alt text.
type Image struct {
	picture.Picture
	Alt string
}

// WithEmbed returns the post or message o showing e, which may be empty.
func (o Op) WithEmbed(e Embed) (Op, error) {
	value := e.media()
	if e.Quote.URI != "" {
		quote := object{"$type": quoteEmbed, "record": linkTo(e.Quote)}
		if media := value; media == nil {
			value = quote
		} else {
			value = object{"$type": quoteWithMediaEmbed, "record": quote, "media": media}
		}
	}
	if value == nil {
		return o, nil
	}
	record := o.decode()
	record["embed"] = value
	return build(o, record, "an alt text or a card is")
}

func (e Embed) media() object {
	if e.Card.URI != "" {
		card := object{"uri": e.Card.URI, "title": e.Card.Title, "description": e.Card.Description}
		if e.Thumbnail != nil {
			card["thumb"] = blobOf(*e.Thumbnail)
		}
		return object{"$type": cardEmbed, "external": card}
	}
	if len(e.Images) == 0 {
		return nil
	}
	images := make([]object, len(e.Images))
	for i, image := range e.Images {
		images[i] = object{"image": blobOf(image.Picture), "alt": image.Alt, "aspectRatio": object{"width": image.Width, "height": image.Height}}
	}
	if len(images) <= imagesPerEmbed {
		return object{"$type": imagesEmbed, "images": images}
	}
	for _, image := range images {
		image["$type"] = galleryEmbed + "#image"
	}
	return object{"$type": galleryEmbed, "items": images}
}

func blobOf(p picture.Picture) object {
	return object{"$type": "blob", "ref": object{"$link": p.CID}, "mimeType": p.MIME, "size": len(p.Data)}
}

// embed is an embed as it is read. The shape of its fields depends on its type.
type embed struct {
	Type     string         `json:"$type"`
	Record   jsontext.Value `json:"record"`
	Media    jsontext.Value `json:"media"`
	External jsontext.Value `json:"external"`
	Images   jsontext.Value `json:"images"`
	Items    jsontext.Value `json:"items"`
	Video    jsontext.Value `json:"video"`
	Alt      jsontext.Value `json:"alt"`
}

// blob is a file as it is read.
type blob struct {
	Ref struct {
		Link string `json:"$link"`
	} `json:"ref"`
}

func (e *embed) kind() string { return strings.TrimSuffix(e.Type, "#main") }

// read fills in w's quote, card, images and video.
func (e *embed) read(w *batchctx.Write) (err error) {
	var quote struct {
		Record link `json:"record"`
	}
	var media embed
	switch e.kind() {
	case quoteEmbed:
		err = json.Unmarshal(e.Record, &quote.Record)
	case quoteWithMediaEmbed:
		err = json.Unmarshal(e.Record, &quote)
		_ = json.Unmarshal(e.Media, &media)
	default:
		media = *e
	}
	w.Quote = quote.Record.ref()
	media.readMedia(w)
	return err
}

// readMedia takes what it can. The PDS rejects a post whose media has the wrong
// shape, and someone else's post can be answered whatever its media is.
func (e *embed) readMedia(w *batchctx.Write) {
	var images []struct {
		Alt   string `json:"alt"`
		Image blob   `json:"image"`
	}
	switch e.kind() {
	case imagesEmbed:
		_ = json.Unmarshal(e.Images, &images)
	case galleryEmbed:
		_ = json.Unmarshal(e.Items, &images)
	case videoEmbed:
		var file blob
		_ = json.Unmarshal(e.Video, &file)
		_ = json.Unmarshal(e.Alt, &w.Video.Alt)
		w.Video.CID = file.Ref.Link
	case cardEmbed:
		var card struct {
			URI         string `json:"uri"`
			Title       string `json:"title"`
			Description string `json:"description"`
		}
		_ = json.Unmarshal(e.External, &card)
		w.Card = batchctx.Card{URI: card.URI, Title: card.Title, Description: card.Description}
	}
	for _, image := range images {
		w.Images = append(w.Images, batchctx.Image{CID: image.Image.Ref.Link, Alt: image.Alt})
	}
}
