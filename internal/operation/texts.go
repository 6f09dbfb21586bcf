package operation

import (
	"bytes"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lazy"
)

// Texts returns all the words that a reader of w sees. Those of a post or a message
// begin with its text.
func Texts(w batchctx.Write) []string {
	if w.Kind == batchctx.KindRecord {
		return textsOfRecord(w.Record)
	}
	if !HasText(w.Kind) {
		return nil
	}
	texts := []string{w.Text, w.Card.Title, w.Card.Description, w.Video.Alt}
	for _, image := range w.Images {
		texts = append(texts, image.Alt)
	}
	var record struct {
		Tags []string `json:"tags"`
	}
	// Few posts have tags, and parsing is slow. An escape could hide the name.
	if bytes.Contains(w.Record, []byte(`"tags"`)) || bytes.Contains(w.Record, []byte(`\u`)) {
		_ = json.Unmarshal(w.Record, &record) // The platform stores no post whose tags have another shape.
	}
	return append(texts, record.Tags...)
}

// textsOfRecord returns the texts of a profile, a list or a record of any other
// lexicon: each string that is not a name or a date meant for programs.
func textsOfRecord(record []byte) (texts []string) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(record))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return texts // The record has ended.
		}
		if token.Kind() != '"' {
			continue
		}
		text := token.String()
		if kind, n := decoder.StackIndex(decoder.StackDepth()); kind == '{' && n%2 == 1 {
			if strings.HasPrefix(text, "$") || slices.Contains([]string{"mimeType", "createdAt", "cid"}, text) {
				_ = decoder.SkipValue() // The next read reports any error.
			}
		} else if !isIdentifier(text) {
			texts = append(texts, text)
		}
	}
}

func isIdentifier(s string) bool {
	_, notDID := syntax.ParseDID(s)
	_, notURI := syntax.ParseATURI(s)
	return notDID == nil || notURI == nil || lexiconToken().MatchString(s)
}

// lexiconToken matches a value such as a list's purpose, app.bsky.graph.defs#curatelist.
var lexiconToken = lazy.Regexp(`^[a-z]+(\.[a-zA-Z0-9]+){2,}#[a-zA-Z]+$`)
