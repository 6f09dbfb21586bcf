package preview

import (
	"iter"
	"strings"

	"github.com/bskyguard/bskyguard/internal/richtext"
)

const (
	// draftBytes is enough for the longest message, or for a gallery with long alt texts.
	draftBytes = 32 << 10
	// lineBytes is the least that a value costs, so that many short ones have a bound too.
	lineBytes = 64
	// noteBytes is for a reason, a finding or a name.
	noteBytes = 1000
)

// A room is what is left of the bytes that one draft or post may take on a screen.
type room struct {
	left     int
	exceeded bool // something did not fit
}

func newRoom() *room { return &room{left: draftBytes} }

// take returns as much of s as fits.
func (r *room) take(s string) string {
	limit := min(max(r.left, 0), richtext.MessageBytes)
	r.left -= max(min(len(s), limit), lineBytes)
	r.exceeded = r.exceeded || len(s) > limit || r.left < 0
	return clip(s, limit)
}

// within yields values until r is used up.
func within[T any](r *room, values []T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, v := range values {
			if r.left < 0 || !yield(v) {
				return
			}
		}
	}
}

// Clip shortens a reason or a name that is too long for any screen.
func Clip(s string) string { return clip(s, noteBytes) }

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
