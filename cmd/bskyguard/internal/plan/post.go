package plan

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/picture"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

const imageForm = `{"path": FILE, "alt": TEXT}`

// The objects inside a row.
var (
	partShape  = shape{may: "text" + postFields, form: `a string, or an object such as {"text": TEXT, "images": […]}`}
	cardShape  = shape{needs: "uri", may: "title description thumbnail", form: `an object such as {"uri": URL, "title": TEXT, "description": TEXT}`}
	imageShape = shape{may: "path data alt", form: "an object such as " + imageForm}
)

// content is what a post, a part of a thread or a message shows.
type content struct {
	Text, Quote string
	Images      []jsontext.Value
	Card        jsontext.Value
	Langs       words
	ShortLinks  bool
}

// isBlank is false of a post that has no text but shows something else.
func (c content) isBlank() bool {
	return blank(c.Text) && c.Images == nil && c.Card == nil && c.Quote == ""
}

// post reads a post, which is a reply if it has a parent.
func (r *reader) post(row row) ([]batchctx.Item, error) {
	item := batchctx.Post(row.Text)
	if row.Parent != "" {
		item = batchctx.Reply(strings.TrimSpace(row.Parent), row.Text)
	}
	item, err := r.addContent(item, row.content)
	switch {
	case err != nil || !row.Split:
		return []batchctx.Item{item}, err
	case len(row.Text) > MaxItems*richtext.PostBytes:
		return nil, ErrTooLarge
	}
	return item.Split(), nil
}

// thread puts the row's embed on the first post, and its wording on them all.
func (r *reader) thread(row row) (_ []batchctx.Item, err error) {
	if len(row.Texts) > MaxItems {
		return nil, ErrTooLarge
	}
	parts, texts := make([]content, len(row.Texts)), make([]string, len(row.Texts))
	for i, value := range row.Texts {
		if value.Kind() == '"' {
			parts[i].Text = asText(value)
		} else if parts[i], err = decode[content]("it", value, partShape); err != nil {
			return nil, fmt.Errorf(`part %d of "texts": %w`, i+1, err)
		}
		if texts[i] = parts[i].Text; parts[i].isBlank() {
			return nil, fmt.Errorf(`part %d of "texts" is blank`, i+1)
		}
	}
	items, shared := batchctx.Thread(strings.TrimSpace(row.Parent), texts...), row.content
	for i := range items {
		for _, c := range []content{shared, parts[i]} {
			if items[i], err = r.addContent(items[i], c); err != nil {
				return nil, fmt.Errorf(`part %d of "texts": %w`, i+1, err)
			}
		}
		shared = content{Langs: row.Langs, ShortLinks: row.ShortLinks}
	}
	return items, nil
}

// addContent returns item with all of c but its text.
func (r *reader) addContent(item batchctx.Item, c content) (batchctx.Item, error) {
	if len(c.Images) > picture.MaxImages {
		return item, fmt.Errorf("it has %d images and the limit is %d", len(c.Images), picture.MaxImages)
	}
	for _, image := range c.Images {
		data, alt, err := r.image(image)
		if err != nil {
			return item, err
		}
		item = item.WithImage(data, alt)
	}
	if c.Quote != "" {
		item = item.WithQuote(strings.TrimSpace(c.Quote))
	}
	if c.ShortLinks {
		item = item.WithShortLinks()
	}
	if c.Langs != nil {
		for i, tag := range c.Langs {
			// The platform requires the language of a tag such as "EN-GB" in lower case.
			language, _, _ := strings.Cut(tag, "-")
			c.Langs[i] = strings.TrimSpace(strings.ToLower(language) + tag[len(language):])
		}
		item = item.WithLangs(c.Langs...)
	}
	if c.Card != nil {
		return r.addCard(item, c.Card)
	}
	return item, nil
}

func (r *reader) addCard(item batchctx.Item, value jsontext.Value) (batchctx.Item, error) {
	card, err := decode[struct {
		URI, Title, Description string
		Thumbnail               jsontext.Value
	}]("a card", value, cardShape)
	item = item.WithCard(card.URI, card.Title, card.Description)
	if err != nil || card.Thumbnail == nil {
		return item, err
	}
	data, _, err := r.image(card.Thumbnail)
	return item.WithThumbnail(data), err
}

// image returns the file and the alt text that an object, or a bare path, gives.
func (r *reader) image(value jsontext.Value) (data []byte, alt string, err error) {
	if value.Kind() == '"' {
		data, err = r.readImage(asText(value))
		return data, "", err
	}
	image, err := decode[struct{ Path, Data, Alt string }]("an image", value, imageShape)
	switch {
	case err != nil:
	case (image.Path == "") == (image.Data == ""):
		err = errors.New(`an image needs either a "path" or its base64 as "data"`)
	case image.Data != "":
		if data, err = base64.StdEncoding.DecodeString(image.Data); err != nil {
			err = fmt.Errorf(`an image's "data" must be the file in standard base64, with nothing before it: %w`, err)
		}
	default:
		data, err = r.readImage(image.Path)
	}
	return data, image.Alt, err
}

// The limits on what is read from disk. The platform's own, lower, limit is for
// an image without its metadata, and the seal applies it.
const (
	maxImageMiB  = 32
	maxImagesMiB = 256
)

func (r *reader) readImage(path string) ([]byte, error) {
	if r.dir == "" {
		return nil, errors.New(`no file is read here; give the image in base64, as "data"`)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("an image must be a file on this machine: %w", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxImageMiB<<20:
		return nil, fmt.Errorf("%s is %d bytes and the limit is %d; scale it down or compress it", path, info.Size(), picture.MaxBytes)
	}
	if r.imageBytes += info.Size(); r.imageBytes > maxImagesMiB<<20 {
		return nil, fmt.Errorf("the plan's images are over the limit of %d MiB in all; split it", maxImagesMiB)
	}
	return os.ReadFile(path)
}
