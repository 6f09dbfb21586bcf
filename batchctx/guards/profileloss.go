package guards

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// ProfileLoss refuses a put of the account's profile that leaves out the name,
// description, avatar or banner which the stored one has. A put replaces the whole
// record, so an agent that sets only its description would lose the rest.
//
// To remove one of them, give it as "" or null. A null is left out of what is sent.
type ProfileLoss struct{ _ struct{} }

// Name returns "profile loss".
func (ProfileLoss) Name() string { return "profile loss" }

// protectedFields has the owner's word for each field whose loss is refused.
var protectedFields = map[string]string{"displayName": "name", "description": "description", "avatar": "avatar", "banner": "banner"}

// Check implements [batchctx.Guard].
func (ProfileLoss) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if !replacesProfile(w) {
			continue
		}
		lost, err := lostFields(w, facts)
		var fields, shown []string
		for _, field := range lost {
			if word, protected := protectedFields[field]; protected {
				fields, shown = append(fields, field), append(shown, word)
			}
		}
		var found *batchctx.Violation
		if fields != nil {
			found = finding(
				fmt.Sprintf("%s would drop the profile's %s; start from the stored profile and change only what you mean to, or give a field as null to remove it", w, plain.List(fields)),
				"It would wipe the profile's ", plain.List(shown), ". If you want that, change the profile in the Bluesky app.")
		}
		judge(&r, w, found, err)
	}
	return r
}

func replacesProfile(w batchctx.Write) bool {
	return w.Collection == operation.Profiles && w.URI.RecordKey() == "self" && w.Kind != batchctx.KindDelete
}

// lostFields returns the fields that say something in the stored profile, and
// that w does not name.
func lostFields(w batchctx.Write, facts batchctx.Facts) ([]string, error) {
	stored, err := facts.Post(w.URI)
	if stored == nil {
		return nil, err
	}
	var before, after map[string]jsontext.Value
	if err := json.Unmarshal(stored.Record, &before); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(w.Record, &after); err != nil {
		return nil, err
	}
	maps.DeleteFunc(before, func(name string, value jsontext.Value) bool {
		return after[name] != nil || name == "$type" || name == "createdAt" || string(value) == "null" || string(value) == `""`
	})
	return slices.Sorted(maps.Keys(before)), nil
}
