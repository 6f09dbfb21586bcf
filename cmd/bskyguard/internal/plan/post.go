package plan

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/picture"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// How messages show the fields of a post.
const (
	imagesExample = `"images": [{"path": FILE, "alt": TEXT}]`
	cardExample   = `"card": {"uri": URL, "title": TEXT, "description": TEXT}`
	langsExample  = `"langs": ["en"]`
)

func (r *row) public() bool { return r.kind == "post" || r.kind == "reply" || r.kind == "thread" }

// adoptPostFields gives their meaning to the fields that add to a text. Where
// the kind of row or the shape of the value does not fit, such a field stays a
// label, so that a plan can label its rows "split": "test" or "card": "visa".
func (r *row) adoptPostFields() {
	for _, name := range slices.Sorted(maps.Keys(r.others)) {
		value, field, fits := r.others[name], fold(name), false
		switch field {
		case "images", "langs":
			fits = r.public() && !empty(labelValue(value))
		case "quote":
			fits = (r.public() || r.kind == "message") && !empty(labelValue(value))
		case "card":
			card := members(value)
			fits = r.public() && (card["uri"] != nil || card["url"] != nil || card["title"] != nil)
		case "split":
			fits = r.public() && r.kind != "thread" && value.Kind() == 't'
		case "shortlinks":
			field, fits = "shortLinks", (r.public() || r.kind == "message") && value.Kind() == 't'
		}
		if !fits {
			continue
		}
		if r.fields[field] != nil {
			r.fail("the field %q is given twice, in different spellings", field)
		}
		r.fields[field] = value
		delete(r.others, name)
	}
}

// postText lets a post that shows something else go without a text.
func (r *row) postText() string {
	if r.fields["images"] == nil && r.fields["card"] == nil && r.fields["quote"] == nil {
		return r.required("text")
	}
	// With no text required, a misspelt one would be left out unnoticed.
	for name := range r.others {
		if folded := fold(name); r.fields["text"] == nil && (oneSlipFrom(folded, "text") || slices.Contains([]string{"caption", "content", "body", "message"}, folded)) {
			r.fail(`the row has no "text"; if the post is to have none, write "text": ""`)
		}
	}
	return r.optional("text")
}

// post reads a post, which is a reply if parent is set.
func (r *row) post(parent string) []batchctx.Item {
	text := r.postText()
	item := batchctx.Post(text)
	if parent != "" {
		item = batchctx.Reply(parent, text)
	}
	item = r.wording()(r.embed(item))
	if r.take("split") == nil {
		return []batchctx.Item{item}
	}
	if len(text) > MaxItems*richtext.PostBytes {
		r.fail("the text is %d bytes, which is too long for the %d posts that a plan can hold", len(text), MaxItems)
		return nil
	}
	return item.Split()
}

// thread puts the row's embed on the first post, and its wording on them all.
func (r *row) thread() []batchctx.Item {
	const needs = `a row of kind "thread" needs "texts", an array of strings that are not blank, or of objects with a "text"`
	var parent string
	if r.fields["parent"] != nil {
		parent = r.name("parent") // An empty one is a variable that was not set.
	}
	var values []jsontext.Value
	if json.Unmarshal(r.take("texts"), &values) != nil || len(values) == 0 {
		r.fail(needs)
		return nil
	}
	// One over the limit is enough to have the plan refused.
	values = values[:min(len(values), MaxItems+1)]
	texts, parts := make([]string, len(values)), make([]*row, len(values))
	for i, value := range values {
		if value.Kind() == '{' {
			parts[i] = r.part(value)
			texts[i] = parts[i].postText()
		} else if json.Unmarshal(value, &texts[i]) != nil || blank(texts[i]) {
			r.fail(needs)
		}
	}
	items, wording := batchctx.Thread(parent, texts...), r.wording()
	items[0] = r.embed(items[0])
	for i, part := range parts {
		if items[i] = wording(items[i]); part != nil {
			items[i] = part.wording()(part.embed(items[i]))
			maps.Copy(part.others, part.fields)
			part.refuseOthers("it", part.others)
			if part.err != nil {
				r.fail(`part %d of "texts": %w`, i+1, part.err)
			}
		}
	}
	return items
}

// part reads an object in a thread's texts as a row of its own.
func (r *row) part(value jsontext.Value) *row {
	part, err := parseRow(value, r.files)
	if err != nil {
		return &row{others: map[string]jsontext.Value{}, err: err}
	}
	part.kind = r.kind
	part.adoptPostFields()
	return part
}

// wording takes the fields that say how a text is written, and returns what
// applies them to an item.
func (r *row) wording() func(batchctx.Item) batchctx.Item {
	var langs []string
	if value := r.take("langs"); value.Kind() == '"' {
		langs = []string{labelValue(value)}
	} else if value != nil && json.Unmarshal(value, &langs) != nil {
		r.fail(`"langs" must be as in %s`, langsExample)
	}
	short := r.take("shortLinks") != nil
	return func(item batchctx.Item) batchctx.Item {
		if langs != nil {
			item = item.WithLangs(langs...)
		}
		if short {
			item = item.WithShortLinks()
		}
		return item
	}
}

// embed returns item with the row's images, card and quote.
func (r *row) embed(item batchctx.Item) batchctx.Item {
	var images []jsontext.Value
	if value := r.take("images"); value != nil && json.Unmarshal(value, &images) != nil {
		r.fail(`"images" must be as in %s`, imagesExample)
	}
	if len(images) > picture.MaxImages {
		r.fail("it has %d images and the limit is %d", len(images), picture.MaxImages)
		return item
	}
	for _, image := range images {
		item = item.WithImage(r.image(image))
	}
	if card := members(r.take("card")); card != nil {
		uri := r.member(card, "uri")
		if blank(uri) {
			r.fail(`a card needs a "uri", as in %s`, cardExample)
		}
		item = item.WithCard(uri, r.member(card, "title"), r.member(card, "description"))
		if thumbnail := card["thumbnail"]; thumbnail != nil {
			data, _ := r.image(thumbnail)
			item = item.WithThumbnail(data)
			delete(card, "thumbnail")
		}
		r.refuseOthers("a card", card)
	}
	if r.fields["quote"] != nil {
		item = item.WithQuote(r.name("quote"))
	}
	return item
}

// members returns the fields of an object by their folded names, less the null
// ones, or nil for any other value. Of two spellings of one name, the second
// keeps its own, so that it is refused as unknown.
func members(value jsontext.Value) map[string]jsontext.Value {
	var all map[string]jsontext.Value
	if value.Kind() != '{' || json.Unmarshal(value, &all) != nil {
		return nil
	}
	folded := map[string]jsontext.Value{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch {
		case all[name].Kind() == 'n':
		case folded[fold(name)] != nil:
			folded["second "+fold(name)] = all[name]
		default:
			folded[fold(name)] = all[name]
		}
	}
	return folded
}

// member takes a string out of an object's members.
func (r *row) member(from map[string]jsontext.Value, name string) (s string) {
	if value := from[name]; value != nil && json.Unmarshal(value, &s) != nil {
		r.fail("%q must be a string", name)
	}
	delete(from, name)
	return s
}

// refuseOthers is for what is left of an object that cannot have labels.
func (r *row) refuseOthers(what string, left map[string]jsontext.Value) {
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if !empty(labelValue(left[name])) {
			r.fail("%s takes no %.40q", what, name)
		}
	}
}
