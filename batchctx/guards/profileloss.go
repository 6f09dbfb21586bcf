package guards

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// Check implements [batchctx.Guard].
func (ProfileLoss) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if replacesProfile(w) {
			found, err := profileLoss(w, facts, true)
			judge(&r, w, err, found)
		}
	}
	return r
}

func replacesProfile(w batchctx.Write) bool {
	return w.Collection == operation.Profiles && w.URI.RecordKey() == "self" && w.Kind != batchctx.KindDelete
}

// profileLoss finds the fields that say something in the stored profile and that w does
// not name: either those that [ProfileLoss] protects, or the lesser ones.
func profileLoss(w batchctx.Write, facts batchctx.Facts, protected bool) (*batchctx.Violation, error) {
	stored, err := facts.Post(w.URI)
	if stored == nil {
		return nil, err
	}
	var before, after map[string]jsontext.Value
	if err := cmp.Or(json.Unmarshal(stored.Record, &before), json.Unmarshal(w.Record, &after)); err != nil {
		return nil, err
	}
	maps.DeleteFunc(before, func(name string, value jsontext.Value) bool {
		isKept := after[name] != nil || name == "$type" || name == "createdAt" || string(value) == "null" || string(value) == `""`
		return isKept || protected != slices.Contains([]string{"displayName", "description", "avatar", "banner"}, name)
	})
	if len(before) == 0 {
		return nil, nil
	}
	lost := fmt.Sprintf("%.200s", plain.Line(plain.List(slices.Sorted(maps.Keys(before)))))
	return finding(
		fmt.Sprintf("%s would drop the profile's %s; start from the stored profile and change only what you mean to, or give a field as null to remove it", w, lost),
		"It would wipe the profile's ", ownersFieldNames.Replace(lost), ". If you want that, change the profile in the Bluesky app."), nil
}

var ownersFieldNames = strings.NewReplacer("displayName", "name", "labels", "labels (such as “bot”)", "pinnedPost", "pinned post", "joinedViaStarterPack", "starter pack")
