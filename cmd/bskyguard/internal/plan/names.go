package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// fold drops what differs between spellings of one name: allowBot, allow_bot,
// "Allow Bot".
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// properName returns the field that name spells, if it has a meaning.
func properName(name string) (string, bool) {
	switch name = fold(name); name {
	case "kind", "text", "texts", "parent", "subject", "convo", "collection", "rkey", "record", "uri", "labels":
		return name, true
	case "convoid": // as the chat lexicon has it
		return "convo", true
	case "allowbot":
		return "allowBot", true
	}
	return "", false
}

// suspect returns an error for a field that would become a label although its
// author most likely meant it to change what is sent.
func (r *row) suspect() error {
	const orLabel = `; if it is only a label, move it into "labels"`
	lacks := func(field string) bool { return r.fields[field] == nil || string(r.fields[field]) == `""` }
	public := r.public()
	topLevel := public && lacks("parent")
	for _, name := range slices.Sorted(maps.Keys(r.others)) {
		folded, value := fold(name), labelValue(r.others[name])
		switch {
		case empty(value):
		case topLevel && (meansParent(folded) || namesPost(value)):
			return fmt.Errorf(`%.40q looks like the post to answer, which goes in "parent", in a row of kind "reply" or "thread"`+orLabel, name)
		case (public || r.kind == "message" && lacks("convo")) && meansConvo(folded):
			return fmt.Errorf(`%.40q looks like a conversation, which goes in "convo", in a row of kind "message"`+orLabel, name)
		case lacks("allowBot") && oneSlipFrom(folded, "allowbot"):
			return fmt.Errorf(`%.40q looks like "allowBot"`+orLabel, name)
		case public && folded == "image":
			return fmt.Errorf(`%.40q would not be sent; write %s`+orLabel, name, imagesExample)
		case (public || r.kind == "message") && slices.Contains([]string{"embed", "facets", "langs", "image", "images", "video"}, folded):
			return fmt.Errorf(`%.40q would not be sent; give the whole post in a row of kind "record"`+orLabel, name)
		}
	}
	return nil
}

// warnings names the fields that become labels although their author may have
// meant them to change the post. They are also plausible labels, so they do not
// stop the plan.
func (r *row) warnings() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(r.others)) {
		if field := r.meantField(fold(name)); field != "" && !empty(labelValue(r.others[name])) {
			warnings = append(warnings, fmt.Sprintf(`%.40q is kept as a label and is not sent; write %s, or move it into "labels"`, name, field))
		}
	}
	return warnings
}

// meantField returns an example of the field that a label's name suggests.
func (r *row) meantField(name string) string {
	if r.kind == "message" && name == "replyto" {
		return `"record": {"text": TEXT, "replyTo": {"messageId": ID}}`
	} else if !r.public() {
		return ""
	}
	switch name {
	case "media", "alt", "alttext", "photo", "photos", "picture", "pictures", "imagepath", "imageurl":
		return imagesExample
	case "link", "card", "linkcard", "external", "thumb", "thumbnail":
		return cardExample
	case "lang", "language", "languages":
		return langsExample
	case "split":
		return `"split": true in a row of kind "post" or "reply"`
	case "shortlinks", "shortlink", "shortenlinks":
		return `"shortLinks": true`
	}
	return ""
}

// empty reports whether a label's value stands for nothing.
func empty(value string) bool {
	return value == "" || value == "false" || value == "[]" || value == "{}"
}

func meansParent(name string) bool {
	for _, prefix := range []string{"parent", "replyto", "inreplyto", "replyparent", "replyuri", "replyurl"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return oneSlipFrom(name, "parent") || name == "reply" || name == "root"
}

func meansConvo(name string) bool {
	return oneSlipFrom(name, "convo") || oneSlipFrom(name, "convoid") || name == "dm"
}

func namesPost(value string) bool {
	value = strings.ToLower(value)
	return strings.Contains(value, "/app.bsky.feed.post/") || strings.Contains(value, "bsky.app/profile/") && strings.Contains(value, "/post/")
}

// oneSlipFrom reports whether a is b but for one letter added, dropped or
// changed, or two swapped.
func oneSlipFrom(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
