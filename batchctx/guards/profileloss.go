package guards

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// ProfileLoss is a lint for a write of the account's profile that drops fields
// which the stored one has. A put replaces the whole record, so an agent that
// sets only its description loses its name, its avatar and its bot label.
type ProfileLoss struct{ _ struct{} }

// Name returns "profile loss".
func (ProfileLoss) Name() string { return "profile loss" }

// Check implements [batchctx.Guard].
func (ProfileLoss) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if w.Collection != "app.bsky.actor.profile" || w.URI.RecordKey() != "self" {
			continue
		}
		stored, err := facts.Post(w.URI)
		var lost []string
		if stored != nil {
			kept := filledFields(w.Record)
			lost = slices.DeleteFunc(filledFields(stored.Record), func(name string) bool { return slices.Contains(kept, name) })
		}
		switch {
		case err != nil:
			r.Fail(w, err)
		case len(lost) > 0:
			r.Refuse(fmt.Sprintf("%s would drop the profile's %s; start from the stored profile, and change only what you mean to", w, plain.Line(plain.List(lost))), w)
		default:
			r.Pass(w)
		}
	}
	return r
}

// filledFields returns the names of the fields of a record that say something.
func filledFields(record []byte) []string {
	var fields map[string]jsontext.Value
	_ = json.Unmarshal(record, &fields) // A delete has no record, and so no fields.
	maps.DeleteFunc(fields, func(name string, value jsontext.Value) bool {
		return name == "$type" || name == "createdAt" || string(value) == "null" || string(value) == `""`
	})
	return slices.Sorted(maps.Keys(fields))
}
