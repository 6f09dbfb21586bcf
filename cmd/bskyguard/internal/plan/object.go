package plan

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// maxMembers bounds the work spent on one object. A row may give every field of
// the format, and that is far fewer.
const maxMembers = 64

// A member is one name of a JSON object, and its value.
type member struct {
	name  string
	value jsontext.Value
}

// members returns what an object holds, in order, but for its nulls.
func members(value jsontext.Value) ([]member, error) {
	if value.Kind() != '{' {
		return nil, errors.New("it must be an object")
	}
	d := newDecoder(bytes.NewBuffer(value))
	if _, err := d.ReadToken(); err != nil {
		return nil, err
	}
	var all []member
	for n := 0; d.PeekKind() != '}'; n++ {
		if n == maxMembers {
			return nil, fmt.Errorf("an object holds at most %d fields", maxMembers)
		}
		var m member
		if err := errors.Join(json.UnmarshalDecode(d, &m.name), json.UnmarshalDecode(d, &m.value)); err != nil {
			return nil, err
		}
		if m.value.Kind() != 'n' {
			all = append(all, m)
		}
	}
	return all, nil
}

// elements returns what an array holds. None in a plan can be longer than the plan.
func elements(value jsontext.Value) ([]jsontext.Value, error) {
	if value.Kind() != '[' {
		return nil, errors.New("it must be an array")
	}
	d := newDecoder(bytes.NewBuffer(value))
	if _, err := d.ReadToken(); err != nil {
		return nil, err
	}
	var all []jsontext.Value
	for d.PeekKind() != ']' {
		if len(all) == MaxItems {
			return nil, errTooMany
		}
		element, err := d.ReadValue()
		if err != nil {
			return nil, err
		}
		all = append(all, element.Clone())
	}
	return all, nil
}

// An object is the fields of a row, or of a part of one, by their proper names.
type object map[string]jsontext.Value

// An unknownField is the error for a name that an object does not have.
type unknownField struct{ error }

// newObject refuses any member that is not one of fields, however it is spelt.
// what names the object in the error.
func newObject(what string, all []member, fields []string) (object, error) {
	o := object{}
	for _, m := range all {
		name, known := properName(m.name, fields)
		if !known {
			return nil, unknownField{fmt.Errorf("%s takes no %.40q; it takes %s", what, m.name, plain.List(fields))}
		}
		if o[name] != nil {
			return nil, fmt.Errorf("the field %q is given twice", name)
		}
		o[name] = m.value
	}
	return o, nil
}

// properName returns the one of fields that name spells.
func properName(name string, fields []string) (string, bool) {
	if name = fold(name); name == "convoid" { // as the chat lexicon has it
		name = "convo"
	}
	i := slices.IndexFunc(fields, func(field string) bool { return fold(field) == name })
	if i < 0 {
		return "", false
	}
	return fields[i], true
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold drops what differs between spellings of one name: allowBot, allow_bot,
// "Allow Bot".
func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

// isEmpty reports whether a value is missing, or is what a program that fills
// in every field writes for one that it does not use.
func isEmpty(value jsontext.Value) bool {
	switch value.Kind() {
	case '[', '{':
		return len(bytes.TrimSpace(value[1:])) == 1
	case '"':
		return len(value) == len(`""`)
	}
	return value == nil || value.Kind() == 'f'
}
