package operation

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Profiles is the collection of an account's profile.
const Profiles = "app.bsky.actor.profile"

// Stored returns o's record as it is sent. That is the record itself, except that a
// profile says "remove this field" with a null, or with "" in place of a picture.
// The guards need to see those, and the PDS would reject them.
func (o Op) Stored() jsontext.Value {
	if o.Collection != Profiles || o.Record == nil {
		return o.Record
	}
	record := o.decode()
	maps.DeleteFunc(record, func(field string, value any) bool {
		return value == nil || value == "" && (field == "avatar" || field == "banner")
	})
	return encode(record)
}

// Stored returns r with each record as [Op.Stored] returns it, for the server. A
// request that has yet to pass the guards must keep its nulls.
func (r Request) Stored() Request {
	r.Ops = slices.Clone(r.Ops)
	for i, op := range r.Ops {
		r.Ops[i].Record = op.Stored()
	}
	return r
}
