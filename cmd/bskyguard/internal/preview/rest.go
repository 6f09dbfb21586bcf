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

// A Field is one value of a record, under a path such as "embed.video.alt".
type Field struct{ Path, Value string }

var (
	plainKey = regexp.MustCompile(`^[$A-Za-z]\w*$`)

	// These hold nothing for a person to judge: hashes, sizes and offsets.
	structure = regexp.MustCompile(`^(` +
		`(subject|reply\.(root|parent)|embed(\.record){1,2})\.cid|reply\.root\.uri|facets\.\d+\.index\.byte(Start|End)|` +
		`embed(\.media)?\.(images|items)\.\d+\.(aspectRatio\.(width|height)|image\.(size|mimeType))|` +
		`embed(\.media)?\.external\.thumb\.(size|mimeType))$`)
	knownType = regexp.MustCompile(`^(blob|com\.atproto\.repo\.strongRef|chat\.bsky\.convo\.defs#messageInput|app\.bsky\.(` +
		`feed\.(post|like|repost)|graph\.follow|richtext\.facet|embed\.(images|gallery|external|record|recordWithMedia|defs))(#\w+)?)$`)
	// These are left out only if the draft shows their value. One that the
	// guards' reader passed over, as in an embed of another type, stays.
	content = regexp.MustCompile(`^(` +
		`text|subject|(subject|reply\.parent|embed(\.record){1,2})\.uri|facets\.\d+\.features\.\d+\.(uri|did|tag)|` +
		`embed(\.media)?\.((images|items)\.\d+\.(alt|image\.ref\.\$link)|external\.(uri|title|description)))$`)
	language = regexp.MustCompile(`^langs\.\d+$`)
)

// readRest sets d.Langs and d.Other. It starts from every value in the record and
// takes out those that d shows, so a field that is new to it is never left out.
func (d *Draft) readRest(w batchctx.Write, sealed time.Time) {
	var record map[string]any
	if json.Unmarshal(w.Record, &record) != nil {
		return // A delete has none.
	}
	shown := map[string]bool{}
	show := func(values ...string) {
		for _, v := range values {
			shown[v] = true
		}
	}
	show(w.Text, w.Card.URI, w.Card.Title, w.Card.Description, w.Quote.URI.String(), d.Target, strings.TrimPrefix(d.Target, "at://"))
	for _, image := range w.Images {
		show(image.Alt, image.CID)
	}
	for _, l := range d.Links {
		if show(l.URL, l.Tag); l.Mention != nil {
			show(l.Mention.DID.String())
		}
	}
	described := w.Kind != batchctx.KindRecord
	flatten("", record, func(f Field) {
		switch {
		case f.Path == "$type", f.Path == "createdAt" && isAbout(f.Value, sealed):
		case described && (structure.MatchString(f.Path) || content.MatchString(f.Path) && shown[f.Value]):
		case described && strings.HasSuffix(f.Path, ".$type") && knownType.MatchString(f.Value):
		case d.Editable() && language.MatchString(f.Path):
			d.Langs = append(d.Langs, f.Value)
		default:
			d.Other = append(d.Other, f)
		}
	})
}

// isAbout reports whether a record's date is just the time of its drafting.
func isAbout(date string, sealed time.Time) bool {
	t, err := time.Parse(time.RFC3339, date)
	return err == nil && t.Sub(sealed).Abs() < time.Hour
}

// flatten visits the values under path in order. Lists count from 1.
func flatten(path string, value any, visit func(Field)) {
	under := func(key string) string { return strings.TrimPrefix(path+"."+key, ".") }
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			name := key
			if !plainKey.MatchString(key) { // It could pass for a longer path.
				name = strconv.Quote(key)
			}
			flatten(under(name), v[key], visit)
		}
	case []any:
		// An empty list can mean much: a threadgate with one allows no replies.
		if len(v) == 0 && path != "facets" && path != "langs" {
			visit(Field{path, "an empty list"})
		}
		for i, element := range v {
			flatten(under(strconv.Itoa(i+1)), element, visit)
		}
	case float64:
		visit(Field{path, strconv.FormatFloat(v, 'f', -1, 64)})
	case string, bool:
		visit(Field{path, fmt.Sprint(v)})
	}
}
