// Package lexicon validates Bluesky's records and messages as the PDS does, and
// words each fault so that a model can correct it.
//
// The schemas are indigo's types, and indigo's validator judges each value. This
// package goes through the objects and arrays itself, because indigo stops at the
// first fault and does not say in which field it is.
package lexicon

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/lexicon"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"

	"github.com/bskyguard/bskyguard/internal/markup"
)

// maxFaults bounds the work on a record that has thousands.
const maxFaults = 20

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
func Knows(collection string) bool {
	_, known := records[collection]
	return known
}

// Validate returns the faults of r, in the order of their fields' names. A field,
// a member of a union or a collection that is not known here has none.
func Validate(r Record) []Fault {
	if r.Collection != "" && !Knows(r.Collection) {
		return nil
	}
	data, err := atdata.UnmarshalJSON(r.JSON)
	if err != nil {
		return []Fault{{"record", "it is not atproto data: " + err.Error()}}
	}
	v := validation{unpinned: r.Unpinned}
	if r.Collection == "" {
		v.value("", message, data)
		return v.faults
	}
	if data["createdAt"] == nil {
		delete(data, "createdAt") // The library fills in a null one too.
	}
	v.key(records[r.Collection].Key, r.RKey)
	v.object("", records[r.Collection].Record, data)
	return v.faults
}

type validation struct {
	unpinned bool
	faults   []Fault
}

func (v *validation) fail(field, format string, args ...any) {
	v.faults = append(v.faults, Fault{field, fmt.Sprintf(format, args...)})
}

func (v *validation) key(kind, rkey string) {
	switch {
	case kind == keySelf && rkey != "self":
		v.fail("rkey", `its rkey must be "self"; put it there`)
	case kind == keyTID && rkey != "":
		if _, err := syntax.ParseTID(rkey); err != nil {
			v.fail("rkey", "its rkey %.40q is not a TID; leave the rkey out", rkey)
		}
	}
}

func (v *validation) value(field string, def lexicon.SchemaDef, value any) {
	if len(v.faults) >= maxFaults {
		return
	}
	if value == nil {
		v.fail(field, "%s is null; give it a value or, if it is optional, leave it out", field)
		return
	}
	switch schema := def.Inner.(type) {
	case lexicon.SchemaObject:
		v.object(field, schema, value)
	case union:
		v.union(field, schema, value)
	case lexicon.SchemaArray:
		v.array(field, schema, value)
	case lexicon.SchemaString:
		v.string(field, schema, value)
	case lexicon.SchemaBlob:
		v.blob(field, schema, value)
	case lexicon.SchemaInteger:
		if schema.Validate(value) != nil {
			v.fail(field, "%s must be a whole number that is at least %d", field, *schema.Minimum)
		}
	case lexicon.SchemaBoolean:
		if schema.Validate(value) != nil {
			v.fail(field, "%s must be true or false", field)
		}
	}
}

func (v *validation) object(field string, schema lexicon.SchemaObject, value any) {
	members, ok := value.(map[string]any)
	if !ok {
		v.fail(field, "%s must be an object with %s", field, strings.Join(schema.Required, " and "))
		return
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		inner := strings.TrimPrefix(field+"."+name, ".")
		if member, given := members[name]; given {
			v.value(inner, schema.Properties[name], member)
		} else if slices.Contains(schema.Required, name) {
			v.fail(inner, "%s is missing; %s", inner, howToAdd(schema.Properties[name]))
		}
	}
}

func howToAdd(def lexicon.SchemaDef) string {
	if schema, ok := def.Inner.(lexicon.SchemaString); ok && schema.Format == nil && schema.MinLength == nil {
		return `add it, even if it is only ""`
	}
	return "add it"
}

func (v *validation) union(field string, schema union, value any) {
	members, _ := value.(map[string]any)
	name, typed := members["$type"].(string)
	if !typed {
		v.fail(field, "%s must be an object with a $type", field)
	} else if def, known := schema[name]; known {
		v.value(field, def, value)
	}
}

func (v *validation) array(field string, schema lexicon.SchemaArray, value any) {
	items, ok := value.([]any)
	switch {
	case !ok:
		v.fail(field, "%s must be an array", field)
	case schema.MaxLength != nil && len(items) > *schema.MaxLength:
		v.fail(field, "it has %d %s and the limit is %d%s", len(items), field, *schema.MaxLength, galleryHint(field))
	default:
		for i, item := range items {
			v.value(fmt.Sprintf("%s[%d]", field, i), schema.Items, item)
		}
	}
}

func galleryHint(field string) string {
	if strings.HasSuffix(field, ".images") {
		return "; for more, make the embed an app.bsky.embed.gallery"
	}
	return ""
}

func (v *validation) blob(field string, schema lexicon.SchemaBlob, value any) {
	if schema.Validate(value, 0) == nil {
		return
	}
	switch b, ok := value.(atdata.Blob); {
	case !ok || b.Size < 0:
		v.fail(field, "%s must be a blob, as uploadBlob returns it", field)
	case b.Size > int64(*schema.MaxSize):
		v.fail(field, "%s is %d bytes and the limit is %d; upload a smaller file", field, b.Size, *schema.MaxSize)
	default:
		v.fail(field, "%s is of type %.40q; upload a file of type %s", field, b.MimeType, strings.Join(schema.Accept, " or "))
	}
}

func (v *validation) string(field string, schema lexicon.SchemaString, value any) {
	s, ok := value.(string)
	if !ok {
		v.fail(field, "%s must be a string", field)
		return
	}
	if schema.Format != nil {
		v.format(field, schema, s)
		return
	}
	// indigo counts graphemes by an older Unicode than the PDS does.
	limit := schema.MaxGraphemes
	schema.MaxGraphemes = nil
	switch {
	case limit != nil && len(s) > *limit && markup.Length(s) > *limit:
		n := markup.Length(s)
		v.fail(field, "the %s is %d graphemes and the limit is %d; cut %d", field, n, *limit, n-*limit)
	case schema.Validate(s, 0) == nil:
	case s == "":
		v.fail(field, "%s is empty; give it a value", field)
	default:
		v.fail(field, "the %s is %d bytes and the limit is %d; shorten it", field, len(s), *schema.MaxLength)
	}
}

// uriForm is the PDS's rule. indigo's would refuse an address that has a letter
// outside ASCII, or a scheme with a capital or a digit.
var uriForm = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:(?://)?[^\s\pZ/][^\s\pZ]*$`)

func (v *validation) format(field string, schema lexicon.SchemaString, s string) {
	format := *schema.Format
	var valid bool
	switch format {
	case "uri":
		valid = uriForm.MatchString(s)
	case "cid": // indigo only looks at its characters.
		_, err := cid.Decode(s)
		valid = err == nil || s == "" && v.unpinned
	case "language": // indigo lacks the tags for private use.
		valid = strings.HasPrefix(strings.ToLower(s), "x-") || schema.Validate(s, 0) == nil
	default:
		valid = schema.Validate(s, 0) == nil
	}
	switch {
	case valid:
	case format == "datetime" && schema.Validate(s+"Z", 0) == nil:
		v.fail(field, "%s %q has no time zone; end it with Z or an offset", field, s)
	default:
		v.fail(field, "%s %.100q is not %s", field, s, formats[format])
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
