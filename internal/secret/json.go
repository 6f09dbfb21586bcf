package secret

import (
	"bytes"
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// FindJSON is [Finder.Find] over every string and name in a JSON value. It also
// returns the field, as "embed.external.uri".
func (f *Finder) FindJSON(value []byte) (kind Kind, field string) {
	for s, d := range f.suspects(value) {
		if kind = f.Find(s.text); kind != "" {
			return kind, f.Blank(strings.ReplaceAll(strings.TrimPrefix(string(d.StackPointer()), "/"), "/", "."))
		}
	}
	return "", ""
}

// BlankJSON is [Finder.Blank] over every string and name in a JSON value. The
// bytes around them stay as they are, and value itself is not changed.
func (f *Finder) BlankJSON(value []byte) []byte {
	var out []byte
	copied := 0
	for s, d := range f.suspects(value) {
		if blanked := f.Blank(s.text); blanked != s.text {
			end := int(d.InputOffset())
			// Invalid UTF-8 is the only error, and is replaced.
			out, _ = jsontext.AppendQuote(append(out, value[copied:end-s.size]...), blanked)
			copied = end
		}
	}
	if out == nil {
		return value
	}
	return append(out, value[copied:]...)
}

// A literal is one string of a JSON value.
type literal struct {
	text string
	size int // in the value, with its quotes and escapes
}

// suspects yields the strings of value with the decoder just past each, unless
// value plainly holds no secret. Most records hold none, and are not parsed.
func (f *Finder) suspects(value []byte) iter.Seq2[literal, *jsontext.Decoder] {
	return func(yield func(literal, *jsontext.Decoder) bool) {
		// An escape can hide a secret from a search of the bytes.
		if f == nil || !bytes.ContainsRune(value, '\\') && f.Find(string(value)) == "" {
			return
		}
		d := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		for {
			if d.PeekKind() != '"' {
				if _, err := d.ReadToken(); err != nil {
					return
				}
				continue
			}
			quoted, err := d.ReadValue()
			text, _ := jsontext.AppendUnquote(nil, quoted)
			if err != nil || !yield(literal{string(text), len(quoted)}, d) {
				return
			}
		}
	}
}
