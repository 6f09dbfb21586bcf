package operation

import (
	"strings"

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

// object returns e as a record holds it, or nil if it is empty.
func (e Embed) object() object {
	media := e.media()
	if e.Quote.URI == "" {
		return media
	}
	quote := object{"$type": quoteEmbed, "record": strongRef(e.Quote)}
	if media == nil {
		return quote
	}
	return object{"$type": quoteWithMediaEmbed, "record": quote, "media": media}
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

// readEmbed fills in w's quote, card, images and video, and takes what it can. The PDS
// rejects an embed of the wrong shape, and someone else's post can be answered whatever it shows.
func readEmbed(w *batchctx.Write, embed object) {
	var images []any
	switch strings.TrimSuffix(member[string](embed, "$type"), "#main") {
	case quoteEmbed:
		w.Quote = refAt(embed, "record")
	case quoteWithMediaEmbed:
		readEmbed(w, member[object](embed, "media"))
		w.Quote = refAt(embed, "record", "record")
	case imagesEmbed:
		images = member[[]any](embed, "images")
	case galleryEmbed:
		images = member[[]any](embed, "items")
	case videoEmbed:
		w.Video.CID, w.Video.Alt = member[string](embed, "video", "ref", "$link"), member[string](embed, "alt")
	case cardEmbed:
		card := embed["external"]
		w.Card = batchctx.Card{URI: member[string](card, "uri"), Title: member[string](card, "title"), Description: member[string](card, "description")}
	}
	for _, image := range images {
		w.Images = append(w.Images, batchctx.Image{CID: member[string](image, "image", "ref", "$link"), Alt: member[string](image, "alt")})
	}
}

func refAt(embed object, path ...string) batchctx.Ref {
	ref := member[object](embed, path...)
	return link{member[string](ref, "uri"), member[string](ref, "cid")}.ref()
}
