package batchctx

import (
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Wording is a finding in the owner's words: whole sentences that say what is
// wrong with the draft beside them, and what the owner can do. Make one with [Say].
type Wording []Phrase

// A Phrase is a part of a [Wording]. If it names an account or a post, the owner's
// page shows a handle or a link, and Text is what to show without those.
type Phrase struct {
	Text    string       `json:"text"`
	Account syntax.DID   `json:"account,omitempty"`
	Post    syntax.ATURI `json:"post,omitempty"`

	_ struct{}
}

// Say joins parts into a Wording, with nothing between them. A [syntax.DID] names
// an account and a [syntax.ATURI] names a post. Any other part is printed as text.
//
//	batchctx.Say("It answers ", w.Parent.URI, ", and ", did, " asked for no replies.")
func Say(parts ...any) Wording {
	wording := make(Wording, len(parts))
	for i, part := range parts {
		switch part := part.(type) {
		case syntax.DID:
			wording[i] = Phrase{Text: "an account", Account: part}
		case syntax.ATURI:
			wording[i] = Phrase{Text: "a post", Post: part}
		default:
			wording[i] = Phrase{Text: fmt.Sprint(part)}
		}
	}
	return wording
}

// String returns the wording as plain text.
func (w Wording) String() string {
	var text strings.Builder
	for _, phrase := range w {
		text.WriteString(phrase.Text)
	}
	return text.String()
}

// A Mark is the part of an item's text that a finding is about: the bytes
// [Start, End) of [Write.Text].
type Mark struct {
	Item  int `json:"item"` // from 0
	Start int `json:"start"`
	End   int `json:"end"`

	_ struct{}
}

// Mark returns the marks of a finding that is about the bytes [start, end) of w.Text.
func (w Write) Mark(start, end int) []Mark {
	return []Mark{{Item: w.Index, Start: start, End: end}}
}
