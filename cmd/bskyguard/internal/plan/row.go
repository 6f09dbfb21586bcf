package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
)

const kinds = "post, reply, thread, repost, message, record, put or delete"

var (
	// commonFields are those of any row.
	commonFields = []string{"kind", "sendAt", "ask", "allowBot", "labels"}
	// postFields add to the text of a post.
	postFields = []string{"images", "card", "quote", "langs", "shortLinks"}
	// kindFields are the other fields of each kind of row.
	kindFields = map[string][]string{
		"post":    slices.Concat([]string{"text", "split", "replies"}, postFields),
		"reply":   slices.Concat([]string{"parent", "text", "split"}, postFields),
		"thread":  slices.Concat([]string{"parent", "texts", "replies"}, postFields),
		"repost":  {"subject"},
		"message": {"convo", "text", "quote", "shortLinks", "record"},
		"record":  {"collection", "record"},
		"put":     {"collection", "rkey", "record"},
		"delete":  {"uri"},
	}
)

// The limits of one row's labels, which the ledger keeps for good.
const (
	maxLabels     = 32
	maxLabelBytes = 4096 // name and value together
)

// A row is one object of a plan, while its items are built.
type row struct {
	kind   string
	fields object
	reader *reader
	err    error // the first fault
}

// read returns the row's items, each with the fields that any row can have.
func (r *row) read() ([]batchctx.Item, error) {
	items := r.items()
	sendAt := r.sendAt()
	ask := r.reason("ask", "asking the owner")
	allowBot := r.reason("allowBot", "writing to a bot")
	labels := r.labels()
	if r.err != nil {
		return nil, r.err
	}
	for i := range items {
		for name, value := range labels {
			items[i] = items[i].WithLabel(name, value)
		}
		if !sendAt.IsZero() {
			items[i] = items[i].SendAt(sendAt)
		}
		if ask != "" {
			items[i] = items[i].Ask(ask)
		}
		if allowBot != "" {
			items[i] = items[i].AllowBot(allowBot)
		}
	}
	return items, nil
}

// fieldsOf returns the kind of a row, which must be stated, and its fields.
func fieldsOf(value jsontext.Value) (kind string, _ object, _ error) {
	if value.Kind() != '{' {
		return "", nil, errors.New(`a row must be an object, such as {"kind": "post", "text": "Hello."}`)
	}
	all, err := members(value)
	if err != nil {
		return "", nil, err
	}
	i := slices.IndexFunc(all, func(m member) bool { return fold(m.name) == "kind" })
	if i < 0 {
		return "", nil, errors.New(`the row needs a "kind": ` + kinds)
	}
	kind = strings.ToLower(strings.TrimSpace(asText(all[i].value)))
	if kindFields[kind] == nil {
		return "", nil, fmt.Errorf("the kind %.40q is not %s", kind, kinds)
	}
	takes, anyTakes := slices.Concat(kindFields[kind], commonFields), slices.Concat(slices.Collect(maps.Values(kindFields))...)
	// A plan that was made from a table has the fields of other kinds too, left empty.
	all = slices.DeleteFunc(all, func(m member) bool {
		return isEmpty(m.value) && properName(m.name, takes) == "" && properName(m.name, anyTakes) != ""
	})
	const hint = `. Labels go under "labels", and change nothing about what is sent, or when`
	fields, err := newObject(fmt.Sprintf("a row of kind %q", kind), all, takes, hint)
	return kind, fields, err
}

func (r *row) items() []batchctx.Item {
	var item batchctx.Item
	switch r.kind {
	case "post":
		return r.post("")
	case "reply":
		return r.post(r.name("parent"))
	case "thread":
		return r.thread()
	case "repost":
		item = batchctx.Repost(r.name("subject"))
	case "message":
		item = r.message()
	case "record":
		item = batchctx.Record(r.name("collection"), r.record())
	case "put":
		item = batchctx.Put(r.name("collection"), r.name("rkey"), r.record())
	case "delete":
		item = batchctx.Delete(r.name("uri"))
	}
	return []batchctx.Item{item}
}

func (r *row) message() batchctx.Item {
	convo := r.name("convo")
	if !r.has("record") {
		return r.wording(r.embed(batchctx.Message(convo, r.postText())))
	}
	if r.has("text") || r.has("quote") || r.has("shortLinks") {
		r.fail(`a message that is given whole, as "record", takes no "text", "quote" or "shortLinks"`)
	}
	return batchctx.MessageRecord(convo, r.record())
}

func (r *row) record() jsontext.Value {
	record := r.fields["record"]
	switch {
	case record.Kind() != '{':
		r.fail(`a row of kind %q needs "record", an object`, r.kind)
	case len(record) > maxRecordMiB<<20:
		r.fail("the record is over the limit of %d MiB", maxRecordMiB)
		return nil
	case !record.IsValid():
		r.fail("a field of the record is given twice")
	}
	return record
}

// sendAt refuses an empty time, which is a variable that was not set: the row
// would otherwise go at once.
func (r *row) sendAt() time.Time {
	if r.fields["sendAt"] == nil {
		return time.Time{}
	}
	t, err := houserules.ParseTime(asText(r.fields["sendAt"]), r.reader.zone)
	if err != nil {
		r.fail(`"sendAt": %w`, err)
	} else if t.IsZero() {
		r.fail(`"sendAt" is in the year 1; leave it out to send at once`)
	}
	return t
}

// labels keeps a value that is not a string as its JSON.
func (r *row) labels() map[string]string {
	if !r.has("labels") {
		return nil
	}
	all, err := members(r.fields["labels"])
	if err != nil || len(all) > maxLabels {
		r.fail(`a row has at most %d labels, as in "labels": {NAME: VALUE}`, maxLabels)
	}
	labels := map[string]string{}
	for _, m := range all {
		if _, twice := labels[m.name]; twice {
			r.fail("the label %.40q is given twice", m.name)
		}
		labels[m.name] = asText(m.value)
		if len(m.name)+len(labels[m.name]) > maxLabelBytes {
			r.fail("the label %.40q is over the limit of %d bytes", m.name, maxLabelBytes)
		}
	}
	return labels
}

func (r *row) has(field string) bool { return !isEmpty(r.fields[field]) }

// reason returns a field that is optional, but must say why if it is given.
func (r *row) reason(field, purpose string) (reason string) {
	if r.has(field) && (json.Unmarshal(r.fields[field], &reason) != nil || blank(reason)) {
		r.fail("%q must be the reason for %s, in words", field, purpose)
	}
	return reason
}

func (r *row) flag(field string) bool {
	if r.has(field) && r.fields[field].Kind() != 't' {
		r.fail("%q must be true or false", field)
	}
	return r.has(field)
}

// text returns a string field of the row or of an object in it, or "".
func (r *row) text(from object, field string) (s string) {
	if from[field] != nil && json.Unmarshal(from[field], &s) != nil {
		r.fail("%q must be a string", field)
	}
	return s
}

func (r *row) required(field string) string {
	s := r.text(r.fields, field)
	if blank(s) {
		r.fail("a row of kind %q needs a %q that is not blank", r.kind, field)
	}
	return s
}

// name is required for a field that names something, where spaces mean nothing.
func (r *row) name(field string) string { return strings.TrimSpace(r.required(field)) }

// list returns the elements of an optional field. example shows its form.
func (r *row) list(field, example string) []jsontext.Value {
	if !r.has(field) {
		return nil
	}
	all, err := elements(r.fields[field])
	if err != nil {
		r.fail("%q must be as in %s, with at most %d entries", field, example, MaxItems)
	}
	return all
}

// object reads a value inside the row that has fields of its own.
func (r *row) object(what string, value jsontext.Value, fields ...string) object {
	all, err := members(value)
	if err != nil {
		r.fail("%s cannot be read: %w", what, err)
	}
	o, err := newObject(what, all, fields, "")
	if err != nil {
		r.fail("%w", err)
	}
	return o
}

func (r *row) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
