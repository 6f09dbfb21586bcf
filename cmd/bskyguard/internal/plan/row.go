package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
)

const (
	// commonFields are those of any row.
	commonFields = " kind sendAt ask allowBot labels"
	// postFields add to the text of a post.
	postFields = " images card quote langs shortLinks"
)

// kinds has the fields of each kind of row.
var kinds = map[string]shape{
	"post":    {may: "text split replies" + postFields},
	"reply":   {needs: "parent", may: "text split" + postFields},
	"thread":  {needs: "texts", may: "parent replies" + postFields},
	"repost":  {needs: "subject"},
	"message": {needs: "convo", may: "text quote shortLinks record"},
	"record":  {needs: "collection record"},
	"put":     {needs: "collection rkey record"},
	"delete":  {needs: "uri"},
}

var fieldsOfAnyKind = strings.Fields("text split replies parent texts subject convo collection rkey record uri" + postFields)

// The limits of one row's labels, which the ledger keeps for good.
const (
	maxLabels     = 32
	maxLabelBytes = 4096 // name and value together
)

// A row is one object of a plan.
type row struct {
	content
	Parent, Subject, Convo, Collection, RKey, URI string
	SendAt, Ask, AllowBot                         string

	Texts   []jsontext.Value
	Record  jsontext.Value
	Split   bool
	Replies words
	Labels  map[string]jsontext.Value
}

// readRow adds the items of a row to the plan.
func (r *reader) readRow(line int, value jsontext.Value) error {
	var head struct{ Kind string }
	err := json.Unmarshal(value, &head, json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true))
	kind := fold(head.Kind)
	fields, isKnown := kinds[kind]
	const kindNames = "post, reply, thread, repost, message, record, put or delete"
	switch {
	case value.Kind() != '{':
		return errors.New(`a row must be an object, such as {"kind": "post", "text": "Hello."}`)
	case err != nil || kind == "":
		return errors.New(`the row needs a "kind": ` + kindNames)
	case !isKnown:
		return fmt.Errorf("the kind %.40q is not %s", head.Kind, kindNames)
	}
	fields.may += commonFields
	fields.hint = `. Labels go under "labels", and change nothing about what is sent, or when`
	row, err := decode[row](fmt.Sprintf("a row of kind %q", kind), value, fields)
	if err != nil {
		return err
	}
	items, err := r.items(kind, row)
	if err != nil {
		return err
	}
	if row.Replies != nil {
		if items[0], err = withReplies(items[0], row.Replies); err != nil {
			return err
		}
		r.plan.gateLines = append(r.plan.gateLines, line)
	}
	for _, item := range items {
		if item, err = row.addCommonFields(item, r.zone); err != nil {
			return err
		}
		r.plan.Items, r.plan.Lines = append(r.plan.Items, item), append(r.plan.Lines, line)
	}
	r.plan.Asks = r.plan.Asks || row.Ask != ""
	return nil
}

// items returns at least one item, or an error.
func (r *reader) items(kind string, row row) (_ []batchctx.Item, err error) {
	name := strings.TrimSpace // Spaces mean nothing in a field that names something.
	var item batchctx.Item
	switch {
	case row.Record != nil && row.Record.Kind() != '{':
		err = errors.New(`"record" must be an object`)
	case kind == "thread":
		return r.thread(row)
	case kind == "repost":
		item = batchctx.Repost(name(row.Subject))
	case kind == "record":
		item = batchctx.Record(name(row.Collection), row.Record)
	case kind == "put":
		item = batchctx.Put(name(row.Collection), name(row.RKey), row.Record)
	case kind == "delete":
		item = batchctx.Delete(name(row.URI))
	case kind == "message" && row.Record != nil:
		if row.Text != "" || row.Quote != "" || row.ShortLinks {
			err = errors.New(`a message that is given whole, as "record", takes no "text", "quote" or "shortLinks"`)
		}
		item = batchctx.MessageRecord(name(row.Convo), row.Record)
	case row.isBlank():
		err = fmt.Errorf(`a row of kind %q needs a "text" that is not blank`, kind)
	case kind == "message":
		item, err = r.addContent(batchctx.Message(name(row.Convo), row.Text), row.content)
	default:
		return r.post(row)
	}
	return []batchctx.Item{item}, err
}

func withReplies(item batchctx.Item, groups []string) (batchctx.Item, error) {
	var who []batchctx.Replier
	for _, typed := range groups {
		switch group := batchctx.Replier(fold(typed)); {
		case slices.Contains([]batchctx.Replier{batchctx.Mentioned, batchctx.Following, batchctx.Followers}, group):
			who = append(who, group)
		case group != "nobody" || len(groups) > 1:
			return item, wrongForm("replies")
		}
	}
	return item.WithReplies(who...), nil
}

// addCommonFields keeps a label that is not a string as its JSON.
func (row row) addCommonFields(item batchctx.Item, zone *time.Location) (batchctx.Item, error) {
	if row.Ask != "" {
		item = item.Ask(row.Ask)
	}
	if row.AllowBot != "" {
		item = item.AllowBot(row.AllowBot)
	}
	for name, value := range row.Labels {
		text := asText(value)
		if len(row.Labels) > maxLabels || len(name)+len(text) > maxLabelBytes {
			return item, fmt.Errorf("a row has at most %d labels, each of %d bytes", maxLabels, maxLabelBytes)
		}
		if value.Kind() != 'n' {
			item = item.WithLabel(name, text)
		}
	}
	if row.SendAt == "" {
		return item, nil
	}
	t, err := houserules.ParseTime(row.SendAt, zone)
	if err != nil {
		return item, fmt.Errorf(`"sendAt": %w`, err)
	} else if t.IsZero() {
		return item, errors.New(`"sendAt" is in the year 1; leave it out to send at once`)
	}
	return item.SendAt(t), nil
}
