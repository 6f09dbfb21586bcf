package preview

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A Field is one value of a record, under a path such as "labels.values.1.val".
type Field struct{ Path, Value string }

const maxPath = 200

var (
	plainKey = regexp.MustCompile(`^[$A-Za-z]\w*$`)

	// These hold nothing for a person to judge: hashes, sizes and offsets.
	structure = regexp.MustCompile(`^(` +
		`(subject|reply\.(root|parent)|embed(\.record){1,2})\.cid|reply\.root\.uri|facets\.\d+\.index\.byte(Start|End)|` +
		`embed(\.media)?\.((images|items)\.\d+\.)?(aspectRatio\.(width|height)|(image|video)\.(size|mimeType))|` +
		`embed(\.media)?\.external\.thumb\.(size|mimeType))$`)
	knownType = regexp.MustCompile(`^(blob|com\.atproto\.repo\.strongRef|chat\.bsky\.convo\.defs#messageInput|app\.bsky\.(` +
		`feed\.(post|like|repost)|graph\.follow|richtext\.facet|embed\.(images|gallery|video|external|record|recordWithMedia|defs))(#\w+)?)$`)
	// These are left out only if the draft shows their value. One that the
	// guards' reader passed over, as in an embed of another type, stays.
	content = regexp.MustCompile(`^(` +
		`text|subject|(subject|reply\.parent|embed(\.record){1,2})\.uri|facets\.\d+\.features\.\d+\.(uri|did|tag)|` +
		`embed(\.media)?\.((images|items)\.\d+\.(alt|image\.ref\.\$link)|alt|video\.ref\.\$link|` +
		`external\.(uri|title|description|thumb\.ref\.\$link)))$`)
	language = regexp.MustCompile(`^langs\.\d+$`)
)

// readRest sets d.Langs and d.Other. It starts from every value in the record and
// takes out those that d shows, so a field that is new to it is never left out.
func (d *Draft) readRest(room *room) {
	var record map[string]any
	if json.Unmarshal(d.Draft.Record, &record) != nil {
		return // A delete has none.
	}
	shown := d.shownValues()
	described := d.Kind != batchctx.KindRecord
	flatten("", record, func(f Field) bool {
		switch {
		case f.Path == "$type", f.Path == "createdAt" && isAbout(f.Value, d.Sealed):
		case described && (structure.MatchString(f.Path) || content.MatchString(f.Path) && shown[f.Value]):
		case described && strings.HasSuffix(f.Path, ".$type") && knownType.MatchString(f.Value):
		case d.Editable() && language.MatchString(f.Path):
			d.Langs = append(d.Langs, room.take(f.Value))
		default:
			d.Other = append(d.Other, Field{room.take(f.Path), room.take(f.Value)})
		}
		return !room.exceeded
	})
}

func (d *Draft) shownValues() map[string]bool {
	values := append(d.words(), d.Text, d.Draft.Quote.URI.String(), d.Target, strings.TrimPrefix(d.Target, "at://"))
	for _, f := range d.Files() {
		values = append(values, f.CID)
	}
	if d.Card != nil {
		values = append(values, d.Card.URI)
	}
	for _, l := range d.Links {
		values = append(values, l.URL, l.Tag)
		if l.Mention != nil {
			values = append(values, l.Mention.DID.String())
		}
	}
	shown := map[string]bool{}
	for _, v := range values {
		shown[v] = true
	}
	return shown
}

// isAbout reports whether a record's date is just the time of its drafting.
func isAbout(date string, sealed time.Time) bool {
	t, err := time.Parse(time.RFC3339, date)
	return err == nil && t.Sub(sealed).Abs() < time.Hour
}

// flatten visits the values under path in order, for as long as visit returns true.
// Lists count from 1.
func flatten(path string, value any, visit func(Field) bool) bool {
	// A long path would otherwise be copied for each value under it.
	under := func(key string) string { return clip(strings.TrimPrefix(path+"."+key, "."), maxPath) }
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			name := key
			if !plainKey.MatchString(key) { // It could pass for a longer path.
				name = strconv.Quote(key)
			}
			if !flatten(under(name), v[key], visit) {
				return false
			}
		}
	case []any:
		// An empty list can mean much: a threadgate with one allows no replies.
		if len(v) == 0 && path != "facets" && path != "langs" {
			return visit(Field{path, "an empty list"})
		}
		for i, element := range v {
			if !flatten(under(strconv.Itoa(i+1)), element, visit) {
				return false
			}
		}
	case float64:
		return visit(Field{path, strconv.FormatFloat(v, 'f', -1, 64)})
	case string, bool:
		return visit(Field{path, fmt.Sprint(v)})
	}
	return true
}
