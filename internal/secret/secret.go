// Package secret finds credentials in text and in JSON, and blanks them.
//
// A secret is replaced by a marker that says what kind it was. The marker is
// found again just as the secret was, so a draft that was blanked on its way into
// the ledger stays refused, also by a process that never knew the secret.
package secret

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// A Kind says what a secret is, in words that complete "it holds …".
type Kind string

// The kinds of secret.
const (
	Credential Kind = "the client's own token or password"
	Session    Kind = "a session token"
	Key        Kind = "what looks like a key or an app password"
)

// The markers are valid in a URL, an rkey and a tag, so that a blanked record
// can still be read.
const (
	credentialMarker = "BSKYGUARD-BLANKED-CREDENTIAL"
	sessionMarker    = "BSKYGUARD-BLANKED-TOKEN"
	keyMarker        = "BSKYGUARD-BLANKED-KEY"
)

// Credentials are a client's own tokens and password. Code outside this module
// cannot name the type, so a user's guard cannot ask for them.
type Credentials []string

// A Finder finds secrets. A nil Finder blanks nothing.
type Finder struct {
	keys  bool
	known []string
}

// NewFinder returns a Finder of session tokens, and of the given tokens and
// passwords apart from any that ordinary text could hold by chance. With keys it
// also finds what only looks like a secret: other services' keys, and app passwords.
func NewFinder(keys bool, credentials Credentials) *Finder {
	f := &Finder{keys: keys}
	for _, c := range credentials {
		couldBeWord := len(c) <= 12 && !strings.ContainsFunc(c, func(r rune) bool { return !unicode.IsLetter(r) })
		if len(c) >= 8 && !couldBeWord {
			f.known = append(f.known, c, url.QueryEscape(c))
		}
	}
	f.known = slices.Compact(f.known)
	return f
}

// Find returns the kind of a secret or a marker in s, or "" if there is none.
func (f *Finder) Find(s string) Kind {
	switch s = f.Blank(s); {
	case strings.Contains(s, credentialMarker):
		return Credential
	case strings.Contains(s, sessionMarker):
		return Session
	case strings.Contains(s, keyMarker):
		return Key
	}
	return ""
}

// Blank returns s with a marker in place of each secret.
func (f *Finder) Blank(s string) string {
	if f == nil {
		return s
	}
	for _, c := range f.known {
		s = strings.ReplaceAll(s, c, credentialMarker)
	}
	s = blankSessions(s)
	if f.keys {
		s = blankKeys(s)
	}
	return s
}

// BlankEach is [Finder.Blank] over a copy of a list. Nil stays nil.
func (f *Finder) BlankEach(list []string) []string {
	list = slices.Clone(list)
	for i, s := range list {
		list[i] = f.Blank(s)
	}
	return list
}

// BlankLabels is [Finder.Blank] over the keys and values of a copy of labels. Nil stays nil.
func (f *Finder) BlankLabels(labels map[string]string) map[string]string {
	if labels == nil {
		return nil
	}
	blanked := map[string]string{}
	for key, value := range labels {
		blanked[f.Blank(key)] = f.Blank(value)
	}
	return blanked
}

// FindJSON is [Finder.Find] over every string and name in a JSON value. It also
// returns the field, as "embed.external.uri".
func (f *Finder) FindJSON(value []byte) (kind Kind, field string) {
	_, kind, field = f.search(value)
	return kind, field
}

// BlankJSON is [Finder.Blank] over every string and name in a JSON value. The
// bytes around them stay as they are, and value itself is not changed.
func (f *Finder) BlankJSON(value []byte) []byte {
	blanked, _, _ := f.search(value)
	return blanked
}

// search returns value with its secrets blanked, and the kind and field of the first.
func (f *Finder) search(value []byte) (blanked []byte, first Kind, field string) {
	// Most records hold none, and are not parsed. But an escape can hide one from a search of the bytes.
	if f == nil || !bytes.ContainsRune(value, '\\') && f.Find(string(value)) == "" {
		return value, "", ""
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for copied := 0; ; {
		from := int(d.InputOffset())
		token, err := d.ReadToken()
		if err != nil {
			return append(blanked, value[copied:]...), first, field
		}
		if token.Kind() != '"' {
			continue
		}
		text := token.String()
		if kind := f.Find(text); first == "" && kind != "" {
			first, field = kind, f.Blank(strings.ReplaceAll(strings.TrimPrefix(string(d.StackPointer()), "/"), "/", "."))
		}
		if safe := f.Blank(text); safe != text {
			start := from + bytes.IndexByte(value[from:], '"')
			// Invalid UTF-8 is the only error, and is replaced.
			blanked, _ = jsontext.AppendQuote(append(blanked, value[copied:start]...), safe)
			copied = int(d.InputOffset())
		}
	}
}
