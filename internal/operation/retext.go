package operation

import "github.com/bskyguard/bskyguard/batchctx"

// WithText returns the post or message o with another text and other facets. The
// rest of its record stays.
func (o Op) WithText(body string, facets []batchctx.Facet) (Op, error) {
	written, err := build(o, newText(body, facets))
	if err != nil {
		return o, err
	}
	record, fresh := o.decode(), written.decode()
	for _, field := range []string{"text", "facets", "entities"} { // The last is the old form of facets.
		if record[field] = fresh[field]; fresh[field] == nil {
			delete(record, field)
		}
	}
	o.Record = encode(record)
	return o, nil
}

// HasText reports whether a write of that kind is words for someone to read: a
// post, a reply or a message.
func HasText(kind batchctx.Kind) bool {
	return kind == batchctx.KindPost || kind == batchctx.KindReply || kind == batchctx.KindMessage
}
