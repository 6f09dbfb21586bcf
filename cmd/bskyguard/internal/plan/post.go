package plan

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/picture"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// How messages show the fields of a post.
const (
	imagesExample  = `"images": [{"path": FILE, "alt": TEXT}]`
	cardExample    = `"card": {"uri": URL, "title": TEXT, "description": TEXT}`
	langsExample   = `"langs": ["en"]`
	repliesExample = `"replies": "nobody", or a list of "mentioned", "following" and "followers"`
	textsExample   = `"texts": [TEXT, {"text": TEXT, "images": […]}]`
)

// postText lets a post that shows something else go without a text.
func (r *row) postText() string {
	if r.has("images") || r.has("card") || r.has("quote") {
		return r.text(r.fields, "text")
	}
	return r.required("text")
}

// post reads a post, which is a reply if parent is set.
func (r *row) post(parent string) []batchctx.Item {
	text := r.postText()
	item := batchctx.Post(text)
	if parent != "" {
		item = batchctx.Reply(parent, text)
	}
	item = r.gate(r.wording(r.embed(item)))
	if !r.flag("split") {
		return []batchctx.Item{item}
	}
	if len(text) > MaxItems*richtext.PostBytes {
		r.fail("the text is %d bytes, which is too long for the %d posts that a plan can hold", len(text), MaxItems)
		return nil
	}
	return item.Split()
}

// thread puts the row's embed and gate on the first post, and its wording on them all.
func (r *row) thread() []batchctx.Item {
	var parent string
	if r.fields["parent"] != nil {
		parent = r.name("parent") // An empty one is a variable that was not set.
	}
	var texts []string
	var parts []*row
	for _, value := range r.list("texts", textsExample) {
		part := r.part(value)
		texts, parts = append(texts, part.postText()), append(parts, part)
	}
	if parts == nil {
		r.fail(`a row of kind "thread" needs %s`, textsExample)
		return nil
	}
	items := batchctx.Thread(parent, texts...)
	items[0] = r.gate(r.embed(items[0]))
	for i, part := range parts {
		items[i] = part.wording(part.embed(r.wording(items[i])))
		if part.err != nil {
			r.fail(`part %d of "texts": %w`, i+1, part.err)
		}
	}
	return items
}

// part reads one of a thread's texts as a row of its own.
func (r *row) part(value jsontext.Value) *row {
	part := &row{kind: r.kind, fields: object{"text": value}, reader: r.reader}
	if value.Kind() == '{' {
		part.fields = part.object("it", value, append([]string{"text"}, postFields...)...)
	}
	return part
}

// wording returns item with the fields that say how its text is written.
func (r *row) wording(item batchctx.Item) batchctx.Item {
	if langs := r.texts("langs", langsExample); langs != nil {
		for i, lang := range langs {
			langs[i] = languageTag(lang)
		}
		item = item.WithLangs(langs...)
	}
	if r.flag("shortLinks") {
		item = item.WithShortLinks()
	}
	return item
}

// gate returns item closed to replies as the row says. An empty value could mean
// nobody or anybody, so it is refused.
func (r *row) gate(item batchctx.Item) batchctx.Item {
	if r.fields["replies"] == nil {
		return item
	}
	var who []batchctx.Replier
	for _, name := range r.texts("replies", repliesExample) {
		who = append(who, batchctx.Replier(fold(name)))
	}
	if slices.Equal(who, []batchctx.Replier{"nobody"}) {
		return item.WithReplies()
	}
	isUnknown := func(group batchctx.Replier) bool {
		return group != batchctx.Mentioned && group != batchctx.Following && group != batchctx.Followers
	}
	if who == nil || slices.ContainsFunc(who, isUnknown) {
		r.fail("write %s; to let anyone reply, leave it out", repliesExample)
	}
	return item.WithReplies(who...)
}

// languageTag puts the language of a tag such as "EN-GB" in lower case, as the platform requires.
func languageTag(typed string) string {
	typed = strings.TrimSpace(typed)
	language, _, _ := strings.Cut(typed, "-")
	return strings.ToLower(language) + typed[len(language):]
}

// texts returns a field that is a list of strings, or one string.
func (r *row) texts(field, example string) (all []string) {
	if r.has(field) && r.fields[field].Kind() == '"' {
		return []string{asText(r.fields[field])}
	}
	for _, value := range r.list(field, example) {
		if value.Kind() != '"' {
			r.fail("%q must be as in %s", field, example)
		}
		all = append(all, asText(value))
	}
	return all
}

// embed returns item with the row's images, card and quote.
func (r *row) embed(item batchctx.Item) batchctx.Item {
	images := r.list("images", imagesExample)
	if len(images) > picture.MaxImages {
		r.fail("it has %d images and the limit is %d", len(images), picture.MaxImages)
		return item
	}
	for _, image := range images {
		item = item.WithImage(r.image(image))
	}
	if r.has("card") {
		item = r.card(item)
	}
	if r.has("quote") {
		item = item.WithQuote(r.name("quote"))
	}
	return item
}

func (r *row) card(item batchctx.Item) batchctx.Item {
	card := r.object("a card", r.fields["card"], "uri", "title", "description", "thumbnail")
	uri := r.text(card, "uri")
	if blank(uri) {
		r.fail(`a card needs a "uri", as in %s`, cardExample)
	}
	item = item.WithCard(uri, r.text(card, "title"), r.text(card, "description"))
	if isEmpty(card["thumbnail"]) {
		return item
	}
	data, _ := r.image(card["thumbnail"])
	return item.WithThumbnail(data)
}

// The limits on what is read from disk. The platform's own, lower, limit is for
// an image without its metadata, and the seal applies it.
const (
	maxImageMiB  = 32
	maxImagesMiB = 256
)

func (r *reader) readImage(path string) ([]byte, error) {
	if !r.opensFiles {
		return nil, errors.New(`no file is read here; give the image in base64, as "data"`)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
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

// image returns the file and the alt text that an object, or a bare path, gives.
func (r *row) image(value jsontext.Value) (data []byte, alt string) {
	image := object{"path": value}
	if value.Kind() != '"' {
		image = r.object("an image", value, "path", "data", "alt")
	}
	path, encoded, alt := r.text(image, "path"), r.text(image, "data"), r.text(image, "alt")
	var err error
	switch {
	case (path == "") == (encoded == ""):
		err = fmt.Errorf(`give either a "path" or its base64 as "data", as in %s`, imagesExample)
	case encoded != "":
		data, err = base64.StdEncoding.DecodeString(encoded)
	case strings.Contains(path, "://"):
		err = errors.New("no URL is fetched; download it, and give the file's path")
	default:
		data, err = r.reader.readImage(path)
	}
	if err != nil {
		r.fail("an image cannot be read: %w", err)
	}
	return data, alt
}
