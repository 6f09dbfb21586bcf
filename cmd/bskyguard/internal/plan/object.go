package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// maxFields bounds the work spent on one object. A row may give every field of
// the format, and that is far fewer.
const maxFields = 64

// A shape describes one kind of object.
type shape struct {
	needs, may string // the names of the fields that it must have, and of those that it may
	form       string // an example, for whoever gave something that is no object
	hint       string // ends the error about a field that it does not take
}

// forms shows what each field holds that is not just a string.
var forms = map[string]string{
	"texts":      `[TEXT, {"text": TEXT, "images": […]}]`,
	"images":     "[" + imageForm + "]",
	"sendAt":     `a date and a time, such as "2027-02-01T09:00:00+01:00"`,
	"langs":      `["en"]`,
	"replies":    `"nobody", or a list of "mentioned", "following" and "followers"`,
	"labels":     `{NAME: VALUE}`,
	"split":      "true or false",
	"shortLinks": "true or false",
	"ask":        "the reason, in words",
	"allowBot":   "the reason, in words",
}

var (
	// neverEmpty has the fields without which a row means something else, and the
	// remedy for an empty one. That may be a variable that was not set.
	neverEmpty = map[string]string{
		"parent":  "give the post to answer, as an AT-URI or a bsky.app link",
		"sendAt":  "give " + forms["sendAt"] + ", or leave it out to send at once",
		"replies": "give " + forms["replies"] + ", or leave it out to let anyone reply",
	}
	mayBeBlank = []string{"text", "alt", "title", "description"}
)

func wrongForm(field string) error {
	return fmt.Errorf("%q must be %s", field, cmp.Or(forms[field], "a string"))
}

// decode reads an object of shape s, which errors call what. It refuses any other
// field, however it is spelt, since its author expects it to do something.
func decode[T any](what string, value jsontext.Value, s shape) (out T, _ error) {
	var given map[string]jsontext.Value
	err := json.Unmarshal(value, &given)
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return out, fmt.Errorf("the field %.40q is given twice", bad.JSONPointer.LastToken())
	} else if err != nil || given == nil {
		return out, fmt.Errorf("%s must be %s", what, s.form)
	} else if len(given) > maxFields {
		return out, fmt.Errorf("%s holds at most %d fields", what, maxFields)
	}

	needs, takes, fields := strings.Fields(s.needs), strings.Fields(s.needs+" "+s.may), map[string]jsontext.Value{}
	for _, typed := range slices.Sorted(maps.Keys(given)) {
		switch name, value := properName(typed, takes), given[typed]; {
		case value.Kind() == 'n':
		case name == "" && isEmpty(value) && properName(typed, fieldsOfAnyKind) != "":
			// A plan that was made from a table has the fields of other kinds too, left empty.
		case name == "":
			return out, fmt.Errorf("%s takes no %.40q; it takes %s%s", what, typed, plain.List(takes), s.hint)
		case fields[name] != nil:
			return out, fmt.Errorf("the field %q is given twice", name)
		case isEmpty(value) && neverEmpty[name] != "":
			return out, fmt.Errorf("%q is empty; %s", name, neverEmpty[name])
		case isEmpty(value) && !slices.Contains(needs, name): // It counts as left out.
		case !slices.Contains(mayBeBlank, name) && (blank(asText(value)) || isEmpty(value) && name != "record"):
			return out, fmt.Errorf("%q is empty; give %s", name, cmp.Or(forms[name], "it a value"))
		default:
			fields[name] = value
		}
	}
	if i := slices.IndexFunc(needs, func(name string) bool { return fields[name] == nil }); i >= 0 {
		return out, fmt.Errorf("%s needs a %q", what, needs[i])
	}
	checked, _ := json.Marshal(fields) // What was just unmarshalled can be marshalled.
	err = json.Unmarshal(checked, &out, json.MatchCaseInsensitiveNames(true))
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		field, _, _ := strings.Cut(strings.TrimPrefix(string(bad.JSONPointer), "/"), "/")
		return out, wrongForm(field)
	}
	return out, err
}

// properName returns the one of fields that name spells, or "".
func properName(name string, fields []string) string {
	name = fold(name)
	for _, field := range fields {
		if strings.EqualFold(field, name) || field == "convo" && name == "convoid" { // as the chat lexicon has it
			return field
		}
	}
	return ""
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold drops what differs between spellings of one name: allowBot, allow_bot, "Allow Bot".
func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

// isEmpty reports whether a value is what a program that fills in every field
// writes for one that it does not use.
func isEmpty(value jsontext.Value) bool {
	if kind := value.Kind(); kind == '[' || kind == '{' {
		return len(bytes.TrimSpace(value[1:])) == 1
	}
	return string(value) == `""` || value.Kind() == 'f'
}

// asText returns a string's contents, or any other value's JSON.
func asText(value jsontext.Value) (s string) {
	if json.Unmarshal(value, &s) != nil {
		return string(value)
	}
	return s
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

// words is a list of strings, or one string in its place.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(w))
}
