package operation

import "maps"

// Erase returns the post or message o with nothing left of what it said, only
// where it went. It has no text, and a createdAt that is no time, so that the
// well-formed guard of every release refuses it, and so does the server.
func (o Op) Erase() Op {
	record := o.decode()
	maps.DeleteFunc(record, func(field string, _ any) bool { return field != "$type" && field != "reply" })
	record["createdAt"] = "erased"
	o.Record, o.Erased = encode(record), true
	return o
}
