// Package secret finds credentials in text and in JSON, and blanks them.
//
// A secret is replaced by a marker that says what kind it was. The marker is
// found again just as the secret was, so a draft that was blanked on its way into
// the ledger stays refused, also by a process that never knew the secret.
package secret

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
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
