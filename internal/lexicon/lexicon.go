// Package lexicon validates Bluesky's records and messages as the PDS does, and
// words each fault so that a model can correct it.
//
// indigo's validator judges each value. This package goes through the objects and
// arrays itself, because indigo stops at the first fault and does not say in which
// field it is.
package lexicon

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/lexicon"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"

	"github.com/bskyguard/bskyguard/internal/lazy"
	"github.com/bskyguard/bskyguard/internal/markup"
)

const (
	maxFaults = 20 // bounds the work on a record that has thousands
	unlimited = math.MaxInt
)

// A Fault is one reason for which the server would reject a record.
type Fault struct {
	Field   string // such as "embed.images[0].alt"
	Message string // names the field and the remedy
}

// A Record is what is to be validated.
type Record struct {
	Collection string // "" for a message
	RKey       string // "" if it is yet to be chosen
	JSON       []byte
	// Unpinned allows an empty CID. The library drafts one for a post that it
	// cannot see yet, and fills it in before it sends.
	Unpinned bool
}

// Knows reports whether records of collection are validated.
func Knows(collection string) bool { return collection != "" && lexicons()[collection] != nil }

// Validate returns the faults of r. A field, a member of a union or a collection
// that is not known here has none.
func Validate(r Record) []Fault {
	s := lexicons()[r.Collection]
	if s == nil {
		return nil
	}
	data, err := atdata.UnmarshalJSON(r.JSON)
	if err != nil {
		return []Fault{{"record", "it is not atproto data: " + err.Error()}}
	}
	v := validation{unpinned: r.Unpinned}
	if r.Collection != "" {
		v.checkKey(r.Collection, r.RKey)
		// Every collection here has a createdAt. If it is missing or null, the library fills it in.
		if data["createdAt"] != nil {
			v.check("createdAt", formatted("datetime"), data["createdAt"])
		}
	}
	v.check("", s, data)
	return v.faults
}

type validation struct {
	unpinned bool
	faults   []Fault
}

// A schema adds to v the faults of the value in a field.
type schema func(v *validation, field string, value any)

func (v *validation) fail(field, format string, args ...any) {
	v.faults = append(v.faults, Fault{field, fmt.Sprintf(format, args...)})
}

func (v *validation) check(field string, s schema, value any) {
	switch {
	case len(v.faults) >= maxFaults:
	case value == nil:
		v.fail(field, "%s is null; give it a value or, if it is optional, leave it out", field)
	default:
		s(v, field, value)
	}
}

func (v *validation) checkKey(collection, rkey string) {
	switch collection {
	case "app.bsky.feed.generator": // Any rkey will do.
	case "app.bsky.actor.profile", "app.bsky.actor.status":
		if rkey != "self" {
			v.fail("rkey", `its rkey must be "self"; put it there`)
		}
	default:
		if _, err := syntax.ParseTID(rkey); err != nil && rkey != "" {
			v.fail("rkey", "its rkey %.40q is not a TID; leave the rkey out", rkey)
		}
	}
}

// fields are the members of an object, in which the name of an optional one ends
// in "?", or the members of a union by their $type.
type fields = map[string]schema

func object(members fields) schema {
	names := slices.Sorted(maps.Keys(members))
	required := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.HasSuffix(name, "?") })
	return func(v *validation, field string, value any) {
		given, ok := value.(map[string]any)
		if !ok {
			v.fail(field, "%s must be an object with %s", field, strings.Join(required, " and "))
			return
		}
		for _, key := range names {
			name, isOptional := strings.CutSuffix(key, "?")
			inner := strings.TrimPrefix(field+"."+name, ".")
			if member, isGiven := given[name]; isGiven {
				v.check(inner, members[key], member)
			} else if !isOptional {
				v.fail(inner, "%s is missing; add it", inner)
			}
		}
	}
}

// openUnion allows a $type that it does not list, whatever that holds.
func openUnion(members fields) schema {
	return func(v *validation, field string, value any) {
		given, _ := value.(map[string]any)
		if name, isTyped := given["$type"].(string); !isTyped {
			v.fail(field, "%s must be an object with a $type", field)
		} else if members[name] != nil {
			v.check(field, members[name], value)
		}
	}
}

func array(item schema) schema { return arrayUpTo(unlimited, item) }

func arrayUpTo(limit int, item schema) schema {
	return func(v *validation, field string, value any) {
		switch items, ok := value.([]any); {
		case !ok:
			v.fail(field, "%s must be an array", field)
		case len(items) > limit && strings.HasSuffix(field, ".images"):
			v.fail(field, "it has %d %s and the limit is %d; for more, make the embed an app.bsky.embed.gallery", len(items), field, limit)
		case len(items) > limit:
			v.fail(field, "it has %d %s and the limit is %d", len(items), field, limit)
		default:
			for i := range items {
				v.check(fmt.Sprintf("%s[%d]", field, i), item, items[i])
			}
		}
	}
}

func boolean(v *validation, field string, value any) {
	if new(lexicon.SchemaBoolean).Validate(value) != nil {
		v.fail(field, "%s must be true or false", field)
	}
}

func atLeast(minimum int) schema {
	def := lexicon.SchemaInteger{Minimum: &minimum}
	return func(v *validation, field string, value any) {
		if def.Validate(value) != nil {
			v.fail(field, "%s must be a whole number that is at least %d", field, minimum)
		}
	}
}

func blob(maxBytes int, accept ...string) schema {
	def := lexicon.SchemaBlob{MaxSize: &maxBytes, Accept: accept}
	return func(v *validation, field string, value any) {
		switch b, ok := value.(atdata.Blob); {
		case def.Validate(value, 0) == nil:
		case !ok || b.Size < 0:
			v.fail(field, "%s must be a blob, as uploadBlob returns it", field)
		case b.Size > int64(maxBytes):
			v.fail(field, "%s is %d bytes and the limit is %d; upload a smaller file", field, b.Size, maxBytes)
		default:
			v.fail(field, "%s is of type %.40q; upload a file of type %s", field, b.MimeType, strings.Join(accept, " or "))
		}
	}
}

func text(maxGraphemes, maxBytes int) schema { return textFrom(0, maxGraphemes, maxBytes) }

// textFrom counts the graphemes itself, since indigo does so by an older Unicode than the PDS.
func textFrom(minBytes, maxGraphemes, maxBytes int) schema {
	def := lexicon.SchemaString{MinLength: &minBytes, MaxLength: &maxBytes}
	return func(v *validation, field string, value any) {
		switch s, ok := value.(string); {
		case !ok:
			v.fail(field, "%s must be a string", field)
		case len(s) > maxGraphemes && markup.Length(s) > maxGraphemes:
			n := markup.Length(s)
			v.fail(field, "the %s is %d graphemes and the limit is %d; cut %d", field, n, maxGraphemes, n-maxGraphemes)
		case def.Validate(s, 0) == nil:
		case s == "":
			v.fail(field, "%s is empty; give it a value", field)
		default:
			v.fail(field, "the %s is %d bytes and the limit is %d; shorten it", field, len(s), maxBytes)
		}
	}
}

// uriForm is the PDS's rule. indigo's would refuse an address that has a letter
// outside ASCII, or a scheme with a capital or a digit.
var uriForm = lazy.Regexp(`^[A-Za-z][A-Za-z0-9+.-]*:(?://)?[^\s\pZ/][^\s\pZ]*$`)

func formatted(format string) schema {
	def := lexicon.SchemaString{Format: &format}
	isValid := func(v *validation, s string) bool {
		switch format {
		case "uri":
			return uriForm().MatchString(s)
		case "cid": // indigo only looks at its characters.
			_, err := cid.Decode(s)
			return err == nil || s == "" && v.unpinned
		}
		// indigo lacks the language tags for private use.
		return def.Validate(s, 0) == nil || format == "language" && strings.HasPrefix(strings.ToLower(s), "x-")
	}
	return func(v *validation, field string, value any) {
		switch s, ok := value.(string); {
		case !ok:
			v.fail(field, "%s must be a string", field)
		case isValid(v, s):
		case format == "datetime" && isValid(v, s+"Z"):
			v.fail(field, "%s %q has no time zone; end it with Z or an offset", field, s)
		default:
			v.fail(field, "%s %.100q is not %s", field, s, formats[format])
		}
	}
}

// formats says what a string of each format is, after "is not".
var formats = map[string]string{
	"at-uri":   "an AT-URI, such as at://did:plc:abc/app.bsky.feed.post/3k2a",
	"cid":      "a CID; copy the record's cid from the server's answer",
	"datetime": "an RFC 3339 time with a time zone, written as Z or like +09:00",
	"did":      "a DID; resolve the handle, and give its DID",
	"handle":   "a handle, such as name.bsky.social",
	"language": `a language tag such as "de" or "de-DE"`,
	"uri":      "a whole address; begin it with https:// and write a space as %20",
}
