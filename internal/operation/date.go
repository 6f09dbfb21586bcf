package operation

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// CreatedAt returns the time in o's record, or the zero time if it has none.
func (o Op) CreatedAt() time.Time {
	written, _ := o.decode()["createdAt"].(string)
	at, _ := syntax.ParseDatetimeTime(written)
	return at
}

// Redated returns o with now in place of its record's createdAt.
func (o Op) Redated(now time.Time) Op {
	record := o.decode()
	record["createdAt"] = now.UTC().Format(createdAtLayout)
	o.Record = encode(record)
	return o
}

// createdAtLayout always has milliseconds, so that times sort as text.
const createdAtLayout = "2006-01-02T15:04:05.000Z"
