// Package richtext measures a post's text and finds its links, tags and
// mentions.
package richtext

import "github.com/clipperhouse/uax29/v2/graphemes"

// The platform's limits, in graphemes and in bytes.
const (
	PostGraphemes    = 300
	PostBytes        = 3000
	MessageGraphemes = 1000
	MessageBytes     = 10000
	TagGraphemes     = 64
	tagBytes         = 640
)

// Length counts graphemes as the PDS does.
func Length(text string) int {
	n := 0
	for it := graphemes.FromString(text); it.Next(); {
		n++
	}
	return n
}
