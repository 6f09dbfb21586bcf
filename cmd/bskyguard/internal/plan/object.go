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
func members(value jsontext.Value) (all []member, err error) {
	parts, err := contents(value, 2*maxMembers)
	switch {
	case value.Kind() != '{':
		return nil, errors.New("it must be an object")
	case len(parts) > 2*maxMembers:
		return nil, fmt.Errorf("an object holds at most %d fields", maxMembers)
	case err != nil:
		return nil, err
	}
	for pair := range slices.Chunk(parts, 2) {
		if pair[1].Kind() != 'n' {
			all = append(all, member{asText(pair[0]), pair[1]})
		}
	}
	return all, nil
}

// elements returns what an array holds. None in a plan can be longer than the plan.
func elements(value jsontext.Value) ([]jsontext.Value, error) {
	all, err := contents(value, MaxItems)
	switch {
	case value.Kind() != '[':
		return nil, errors.New("it must be an array")
	case len(all) > MaxItems:
		return nil, errTooMany
	}
	return all, err
}

// contents returns the elements of an array, or the names and values of an object in
// turn. It stops when it has more than limit.
func contents(value jsontext.Value, limit int) (all []jsontext.Value, err error) {
	d := newDecoder(bytes.NewBuffer(value))
	_, err = d.ReadToken()
	for err == nil && len(all) <= limit && d.PeekKind() != ']' && d.PeekKind() != '}' {
		var next jsontext.Value
		next, err = d.ReadValue()
		all = append(all, next.Clone())
	}
	return all, err
}

// An object is the fields of a row, or of a part of one, by their proper names.
type object map[string]jsontext.Value

// newObject refuses any member that is not one of fields, however it is spelt: its
// author expects it to do something. what names the object in the error, and hint ends that.
func newObject(what string, all []member, fields []string, hint string) (object, error) {
	o := object{}
	for _, m := range all {
		name := properName(m.name, fields)
		if name == "" {
			return nil, fmt.Errorf("%s takes no %.40q; it takes %s%s", what, m.name, plain.List(fields), hint)
		}
		if o[name] != nil {
			return nil, fmt.Errorf("the field %q is given twice", name)
		}
		o[name] = m.value
	}
	return o, nil
}

// properName returns the one of fields that name spells, or "".
func properName(name string, fields []string) string {
	name = fold(name)
	for _, field := range fields {
		if fold(field) == name || field == "convo" && name == "convoid" { // as the chat lexicon has it
			return field
		}
	}
	return ""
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

// asText returns a string's contents, or any other value's JSON.
func asText(value jsontext.Value) (s string) {
	if json.Unmarshal(value, &s) == nil {
		return s
	}
	_ = value.Compact() // The scanner has already found it valid.
	return string(value)
}
