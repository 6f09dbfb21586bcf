package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A row is one object of a plan. Building its items takes fields out of it, so
// that what is left over can be judged.
type row struct {
	kind   string
	fields map[string]jsontext.Value // those with a meaning, under their proper names
	others map[string]jsontext.Value
	files  *imageFiles
	err    error // the first fault
}

func readRow(value jsontext.Value, files *imageFiles) (_ []batchctx.Item, warnings []string, _ error) {
	r, err := parseRow(value, files)
	if err != nil {
		return nil, nil, err
	}
	r.adoptPostFields()
	suspicion, warnings := r.suspect(), r.warnings()
	items := r.items()
	reason := r.allowBot()
	labels := r.labels()
	for _, name := range slices.Sorted(maps.Keys(r.fields)) {
		if string(r.fields[name]) != `""` {
			r.fail("a row of kind %q takes no %q; change the kind, or move the field into \"labels\"", r.kind, name)
		}
	}
	switch {
	case suspicion != nil:
		return nil, nil, suspicion
	case r.err != nil:
		return nil, nil, r.err
	}
	for i := range items {
		for name, value := range labels {
			items[i] = items[i].WithLabel(name, value)
		}
		if reason != "" {
			items[i] = items[i].AllowBot(reason)
		}
	}
	return items, warnings, nil
}

// parseRow sorts an object's fields into those with a meaning and the others. A
// null is the same as no field.
func parseRow(value jsontext.Value, files *imageFiles) (*row, error) {
	var all map[string]jsontext.Value
	if value.Kind() != '{' {
		return nil, errors.New(`a row must be an object, such as {"kind": "post", "text": "Hello."}`)
	}
	if err := json.Unmarshal(value, &all); err != nil {
		return nil, err
	}
	r := &row{fields: map[string]jsontext.Value{}, others: map[string]jsontext.Value{}, files: files}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch proper, ok := properName(name); {
		case all[name].Kind() == 'n':
		case !ok:
			r.others[name] = all[name]
		case r.fields[proper] != nil:
			return nil, fmt.Errorf("the field %q is given twice, in different spellings", proper)
		default:
			r.fields[proper] = all[name]
		}
	}
	r.kind = strings.ToLower(strings.TrimSpace(r.optional("kind")))
	return r, r.err
}

// items needs the kind to be stated. Were it inferred, one misspelt field would
// publish a reply, or a direct message, as a post.
func (r *row) items() []batchctx.Item {
	const kinds = "post, reply, thread, repost, message, record, put or delete"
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
	case "":
		r.fail(`the row needs a "kind": %s`, kinds)
	default:
		r.fail("the kind %.40q is not %s", r.kind, kinds)
	}
	return []batchctx.Item{item}
}

func (r *row) message() batchctx.Item {
	convo := r.name("convo")
	if r.fields["record"].Kind() == '{' && r.fields["text"] == nil {
		return batchctx.MessageRecord(convo, r.record())
	}
	return r.wording()(r.embed(batchctx.Message(convo, r.postText())))
}

func (r *row) record() jsontext.Value {
	record := r.take("record")
	if record.Kind() != '{' {
		r.fail(`a row of kind %q needs "record", an object`, r.kind)
	}
	return record
}

func (r *row) take(name string) jsontext.Value {
	value := r.fields[name]
	delete(r.fields, name)
	return value
}

func (r *row) allowBot() (reason string) {
	value := r.take("allowBot")
	if value == nil || string(value) == `""` || string(value) == "false" {
		return ""
	}
	if json.Unmarshal(value, &reason) != nil || blank(reason) {
		r.fail(`"allowBot" must be the reason for writing to a bot, in words`)
	}
	return reason
}

func (r *row) optional(name string) (s string) {
	if value := r.take(name); value != nil && json.Unmarshal(value, &s) != nil {
		r.fail("%q must be a string", name)
	}
	return s
}

func (r *row) required(name string) string {
	s := r.optional(name)
	if blank(s) {
		r.fail("a row of kind %q needs a %q that is not blank", r.kind, name)
	}
	return s
}

// name is required for a field that names something, where spaces mean nothing.
func (r *row) name(field string) string { return strings.TrimSpace(r.required(field)) }

func (r *row) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
