// Package richtext measures a post's text, and makes and checks its facets.
package richtext

import "github.com/bskyguard/bskyguard/internal/markup"

// The platform's limits, in graphemes and in bytes.
const (
	PostGraphemes    = markup.PostGraphemes
	PostBytes        = markup.PostBytes
	MessageGraphemes = markup.MessageGraphemes
	MessageBytes     = markup.MessageBytes
	TagGraphemes     = markup.TagGraphemes
)

// Length counts graphemes as the PDS does.
func Length(text string) int { return markup.Length(text) }
