package houserules

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A draft is a write while it is judged. What the rules ask about it is worked
// out once, when the first of them asks.
type draft struct {
	batchctx.Write
	facts    Facts
	passages []passage

	length      func() int // of Text, in graphemes
	words       func() map[listID][]excerpt
	links       func() []link
	parentWords func() (map[listID][]excerpt, error)
	reached     func() ([]syntax.DID, error)
}

func (s *Set) read(w batchctx.Write, facts Facts) *draft {
	d := &draft{Write: w, facts: facts}
	switch w.Kind {
	case batchctx.KindPost, batchctx.KindReply, batchctx.KindMessage:
		d.readPost()
	case batchctx.KindRecord:
		d.readRecord()
	}
	d.length = sync.OnceValue(func() int { return richtext.Length(w.Text) })
	d.words = sync.OnceValue(func() map[listID][]excerpt { return s.words.find(d.passages) })
	d.links = sync.OnceValue(d.findLinks)
	d.reached = sync.OnceValues(func() ([]syntax.DID, error) { return facts.Reached(w) })
	d.parentWords = sync.OnceValues(func() (map[listID][]excerpt, error) {
		if w.Kind != batchctx.KindReply && w.Kind != batchctx.KindMessage {
			return nil, nil
		}
		texts, err := facts.Answered(w)
		if err != nil {
			return nil, err
		}
		var passages []passage
		for _, text := range texts {
			passages = append(passages, asSeen(text))
		}
		return s.words.find(passages), nil
	})
	return d
}

// readPost collects all that a reader of a post or a message sees.
func (d *draft) readPost() {
	if d.Text != "" {
		d.add(d.Text)
		d.passages[0].isText = true
	}
	d.add(d.Card.Title, d.Card.Description)
	for _, image := range d.Images {
		d.add(image.Alt)
	}
	d.add(d.Video.Alt)
	var record struct {
		Tags []string `json:"tags"`
	}
	_ = json.Unmarshal(d.Record, &record) // The platform stores no post whose tags have another shape.
	d.add(record.Tags...)
}

// readRecord collects the texts of a profile, a list or a record of any other
// lexicon: each string that is not a name or a date meant for programs.
func (d *draft) readRecord() {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(d.Record))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return // The record has ended.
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
			d.add(text)
		}
	}
}

func isIdentifier(s string) bool {
	_, notDID := syntax.ParseDID(s)
	_, notURI := syntax.ParseATURI(s)
	return notDID == nil || notURI == nil || lexiconToken.MatchString(s)
}

// lexiconToken matches a value such as a list's purpose, app.bsky.graph.defs#curatelist.
var lexiconToken = regexp.MustCompile(`^[a-z]+(\.[a-zA-Z0-9]+){2,}#[a-zA-Z]+$`)

func (d *draft) add(texts ...string) {
	for _, text := range texts {
		if text != "" {
			d.passages = append(d.passages, asSeen(text))
		}
	}
}

func (d *draft) has(feature Feature) bool {
	switch feature {
	case Link:
		return len(d.links()) > 0
	case Image:
		return len(d.Images) > 0
	case Video:
		return d.Video.CID != ""
	case Mention:
		return slices.ContainsFunc(d.Facets, func(f batchctx.Facet) bool { return f.Mention != "" })
	case Quote:
		return d.Quote.URI != ""
	}
	return false
}

// matchesOf tries each passage as it is seen and then as it is written, so that
// a pattern can also look for the characters that seeing removes.
func (d *draft) matchesOf(pattern *regexp.Regexp) (found []excerpt) {
	for _, p := range d.passages {
		spans := pattern.FindAllStringIndex(p.text, maxMarks)
		if spans == nil && p.text != p.written {
			p = passage{text: p.written, written: p.written, isText: p.isText}
			spans = pattern.FindAllStringIndex(p.text, maxMarks)
		}
		for _, span := range spans {
			found = append(found, p.excerpt(span[0], span[1]))
		}
	}
	return found
}

func (d *draft) resolve(account syntax.AtIdentifier) (syntax.DID, error) {
	if handle, err := account.AsHandle(); err == nil {
		return d.facts.Resolve(handle)
	}
	return account.AsDID()
}
