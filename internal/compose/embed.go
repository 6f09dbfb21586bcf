package compose

import (
	"context"
	"net/url"
	"strings"
	"unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/picture"
)

// embed prepares what a post shows beneath its text. missing is a failed lookup
// that left its quote without a CID.
func (c *Composer) embed(ctx context.Context, spec draft.Embed) (e operation.Embed, missing, err error) {
	if e, err = media(spec); err != nil || spec.Quote == "" {
		return e, nil, err
	}
	uri, err := ParseTarget(ctx, c.Finder, spec.Quote)
	if err != nil {
		return e, nil, err
	}
	if uri.Collection() != operation.Posts {
		return e, nil, badInputf("the quoted record %s is not a post", uri)
	}
	e.Quote, _, missing = c.strongRefs(ctx, uri, false)
	return e, missing, nil
}

// media prepares the images or the card.
func media(spec draft.Embed) (e operation.Embed, err error) {
	switch n := len(spec.Images); {
	case n > picture.MaxImages:
		return e, badInputf("it has %d images and the limit is %d", n, picture.MaxImages)
	case n > 0 && spec.Card != nil:
		return e, badInputf("it has both images and a card, and a post shows only one of them; drop one, or make the image the card's thumbnail")
	case spec.Thumbnail != nil && spec.Card == nil:
		return e, badInputf("it has a thumbnail and no card; add the card, or make the thumbnail an image")
	}
	for i, image := range spec.Images {
		p, err := picture.Prepare([]byte(image.Data), picture.MaxBytes)
		if err != nil {
			return e, badInputf("image %d %w", i+1, err)
		}
		e.Images = append(e.Images, operation.Image{Picture: p, Alt: image.Alt})
	}
	if card := spec.Card; card != nil {
		if !isWebAddress(card.URI) {
			return e, badInputf("its card leads to %.300q, which is not a web address; begin it with https:// and write a space as %%20", card.URI)
		}
		e.Card = batchctx.Card{URI: card.URI, Title: card.Title, Description: card.Description}
	}
	if spec.Thumbnail != nil {
		p, err := picture.Prepare([]byte(spec.Thumbnail.Data), picture.MaxThumbnailBytes)
		if err != nil {
			return e, badInputf("its card's thumbnail %w", err)
		}
		e.Thumbnail = &p
	}
	return e, nil
}

func isWebAddress(uri string) bool {
	u, err := url.Parse(uri)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" && !strings.ContainsFunc(uri, unicode.IsSpace)
}

// pictures returns the files that e names.
func pictures(e operation.Embed) (all []picture.Picture) {
	for _, image := range e.Images {
		all = append(all, image.Picture)
	}
	if e.Thumbnail != nil {
		all = append(all, *e.Thumbnail)
	}
	return all
}
